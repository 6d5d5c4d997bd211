"""A synthetic corpus with known boundaries, and a run on it."""
