"""The model: a network with its heads, classes and memory, and the file that stores it."""
