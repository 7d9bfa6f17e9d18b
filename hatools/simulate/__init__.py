"""Simulated cohorts, for trying the commands and for testing them."""
