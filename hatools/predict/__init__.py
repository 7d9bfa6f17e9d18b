"""Predicting traits from connectomes: one cross-validation, and a file for each model."""
