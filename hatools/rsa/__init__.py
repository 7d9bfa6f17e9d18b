"""Representational similarity: how alike the patterns of conditions are."""
