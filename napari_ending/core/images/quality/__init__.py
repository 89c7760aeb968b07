"""Whether tissue is fit to be counted. It is judged from pixels, so every model agrees."""
