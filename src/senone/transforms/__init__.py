"""Linear maps of features: LDA, MLLT, HLDA and fMLLR."""
