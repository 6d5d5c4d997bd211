"""Train speech acoustic models, and align and recognise with them."""
