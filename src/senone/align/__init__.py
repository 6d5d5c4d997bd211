"""Aligning a corpus, and writing the result."""
