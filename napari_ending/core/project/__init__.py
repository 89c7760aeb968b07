"""A project folder: images by reference, labels, model versions and a disposable cache."""
