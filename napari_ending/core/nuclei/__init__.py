"""What is said of nuclei: outlines, classes, labels, regions, and which two are the same."""
