"""One offline page that compares sets of connectomes and predictions."""
