"""Fits scikit-learn estimators."""
