"""The order of the heads' outputs: unseen, background, then the classes as they were added."""

UNSEEN = 0
BACKGROUND = 1
FIRST_CLASS = 2
UNKNOWN = -1
"""As a target: a nucleus, of a class that nobody recorded."""
