"""Units, state tying, utterance graphs, and the search through them."""
