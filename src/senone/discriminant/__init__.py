"""LDA on its own: from named frames to a matrix, with checks and plots."""
