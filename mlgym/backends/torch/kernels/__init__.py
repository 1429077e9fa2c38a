"""Quicker forms of torch's operations, and forms that work in a stack. They differ from torch's by rounding alone."""
