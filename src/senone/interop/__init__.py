"""Other toolkits' models, to and from ours."""
