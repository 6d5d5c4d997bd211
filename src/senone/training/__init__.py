"""Recipes, their stages, and checkpoints."""
