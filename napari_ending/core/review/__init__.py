"""Comparing two models: what changed, what was forgotten, and the report."""
