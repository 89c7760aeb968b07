"""The model and all that works on it. Nothing here imports Qt or napari."""

import os

# On Linux, page faults on fresh feature maps otherwise take a fifth of the network's time.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
