"""Continuing, adapting and reshaping a model that is already trained."""
