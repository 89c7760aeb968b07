"""Living with Mesa, which draws napari's canvas on many Linux machines."""

import sys
from pathlib import Path


def keep_triton_from_mesa() -> None:
    """Triton's own LLVM crashes the process if it loads after Mesa's.

    torch's optimisers import Triton where it is installed, but do without it.
    """
    if sys.platform == "linux" and b"/libLLVM" in Path("/proc/self/maps").read_bytes():
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
