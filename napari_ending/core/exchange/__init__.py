"""Files shared with other programs: labels in, and results out."""
