"""Making a module whose weights are about to be loaded."""

from collections.abc import Callable
from typing import Any

from torch.overrides import TorchFunctionMode


class BlankWeights(TorchFunctionMode):
    """Within it, this thread's new layers draw no random number, so no seeded run is disturbed.

    The meta device would do the same, but it imports SymPy, which takes most of a second.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return kwargs["tensor"]
        return func(*args, **(kwargs or {}))
