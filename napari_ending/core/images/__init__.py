"""Image files as slides: formats, pixel size, stains and the grid of tiles."""
