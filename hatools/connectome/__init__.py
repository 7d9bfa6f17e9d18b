"""Parcel means and the connectivity between them."""
