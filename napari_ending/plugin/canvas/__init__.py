"""The napari layers that show the state, and the mouse on them."""
