"""Map-and-add over batches of data."""
