"""Hyperalignment: features, neighbourhoods and a local solver, each written once."""
