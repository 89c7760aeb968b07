"""ENDING's network, with one file for each of its parts."""
