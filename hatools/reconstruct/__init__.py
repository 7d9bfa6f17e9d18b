"""Reconstructing the images that were seen."""
