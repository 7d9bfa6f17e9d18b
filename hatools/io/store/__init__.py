"""Our HDF5 files: scans, transforms, templates and models."""
