"""This machine's NVIDIA card, and the build of torch that can use it.

Only the standard library is imported, since `scripts/run.py` asks before anything is installed.
"""

import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_QUERY = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CONTROLLER = "0x10de", "0x03"


class Build(NamedTuple):
    """One of PyTorch's CUDA builds, and what it asks of a machine."""

    cuda: str
    oldest_driver: int
    oldest_card: float
    newest_card: float
    """Cards are known by their compute capability."""

    @property
    def index_url(self) -> str:
        return f"https://download.pytorch.org/whl/cu{self.cuda.replace('.', '')}"


_BUILDS = (Build("13.0", 580, 7.5, float("inf")), Build("12.6", 528, 5.0, 9.0))


class Card(NamedTuple):
    """An NVIDIA card, as its driver describes it."""

    name: str
    driver: int
    capability: float

    @property
    def possible_builds(self) -> list[Build]:
        """Those that a new enough driver would let it run, newest first."""
        return [b for b in _BUILDS if b.oldest_card <= self.capability <= b.newest_card]

    @property
    def build(self) -> Build | None:
        """The newest that it can run with the driver that it has."""
        return next((b for b in self.possible_builds if self.driver >= b.oldest_driver), None)


def find_card() -> Card | None:
    """The first card, if a driver answers for one."""
    with suppress(OSError, ValueError, IndexError, subprocess.SubprocessError):
        answer = subprocess.run(_QUERY, capture_output=True, text=True, timeout=10, check=True)
        name, driver, capability = answer.stdout.splitlines()[0].rsplit(",", 2)
        return Card(name, int(driver.split(".")[0]), float(capability))
    return None


@cache
def what_to_install(torch_cuda: str | None) -> str:
    """Advice for when torch, built for that version of CUDA or for none, can use no NVIDIA card.

    It is empty if there is no card, or if nothing is known to help.
    """
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ""
    card = find_card()
    if card is None:
        return "To use the NVIDIA card, install NVIDIA's latest driver." if _has_a_card() else ""
    if not card.possible_builds:
        return f"The {card.name} is too old for any build of torch that this program can use."
    if card.build is None:
        needed = card.possible_builds[-1].oldest_driver
        return f"To use the {card.name}, update NVIDIA's driver to version {needed} or newer."
    if card.build.cuda == torch_cuda:
        return ""
    return (
        f"To use the {card.name}, install torch for CUDA {card.build.cuda}: run "
        '"pip uninstall torch torchvision", and then '
        f'"pip install torch torchvision --index-url {card.build.index_url}".'
    )


def _has_a_card() -> bool:
    """Linux lists a card whose driver is missing, or too old to answer the query."""
    with suppress(OSError):
        for device in _PCI_DEVICES.iterdir():
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith(_NVIDIA) and kind.startswith(_DISPLAY_CONTROLLER):
                return True
    return False
