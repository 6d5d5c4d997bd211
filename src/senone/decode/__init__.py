"""Recognition: the search, and error rates."""
