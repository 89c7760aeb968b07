"""Teaching a class its own outlines, in seconds, with the network frozen."""
