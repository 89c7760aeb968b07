"""`python -m benchmarks.speed [PART...]`. The viewer's parts need a screen, or Xvfb."""

import importlib
import os
import subprocess
import sys
import tempfile

from benchmarks.workspace import record, recorded

PARTS = [
    "prediction",
    "learning",
    "million",
    "cohort",
    "viewer",
    "gallery",
    "launch",
    "sizes",
    "feeding",
    "gpu",
]

if len(sys.argv) == 2:
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAPARI_ENDING_HOME"] = home
        if figures := importlib.import_module(f"benchmarks.speed.{sys.argv[1]}").measure():
            record("speed", recorded("speed") | {sys.argv[1]: figures}, show=sys.argv[1])
else:
    for part in sys.argv[1:] or PARTS:
        subprocess.run([sys.executable, "-m", "benchmarks.speed", part], check=True)
