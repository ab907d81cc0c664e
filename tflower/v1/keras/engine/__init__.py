"""What layers are made of, how they are wired together, and their HDF5 files."""
