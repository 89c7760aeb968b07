"""Choosing the nuclei that a person is asked to label."""
