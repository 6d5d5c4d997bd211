"""Back-off n-gram models: reading, writing, training, pruning and scoring."""
