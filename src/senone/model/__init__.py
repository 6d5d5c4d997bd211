"""The acoustic model as one value, and its file."""
