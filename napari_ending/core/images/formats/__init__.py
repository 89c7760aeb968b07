"""One reader for each family of image files. `opening.py` chooses among them."""
