"""Diagonal Gaussian mixtures: scoring, statistics, updates and growth."""
