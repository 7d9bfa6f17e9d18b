"""hatools: fMRI hyperalignment, and what it does to reliability and prediction.

The functions for use from Python are in `hatools.api`.
"""

__version__ = "0.2.0"
