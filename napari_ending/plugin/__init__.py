"""The napari plugin: `state` knows no widgets; `canvas` and `widgets` show it."""
