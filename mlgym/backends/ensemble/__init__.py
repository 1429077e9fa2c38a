"""Scores weighted means of finished jobs."""
