"""The one choice of where computation runs."""

import logging
from functools import cache

import torch

from napari_ending.core.inference.device_trial import verdict_on
from napari_ending.core.runtime.devices import CPU, Device, available_devices
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.nvidia import what_to_install

logger = logging.getLogger(__name__)


def choose_device(choice: str | Device = "auto", warn: bool = True) -> Device:
    """For "auto", the first GPU that passes its trial, or else the CPU with a note of why.

    The note is also logged, once, unless the caller is to show it and so turns off `warn`.
    """
    if isinstance(choice, Device):
        return choice
    device = _named(choice)
    if warn and device.note:
        _warn_once(device.note)
    return device


@cache
def _warn_once(note: str) -> None:
    logger.warning(note)


def _named(choice: str) -> Device:
    name = {"cuda": "cuda:0"}.get(choice.lower(), choice.lower())
    if name == "cpu":
        return Device(CPU)
    available = available_devices()
    if name == "auto":
        return _first_to_pass([torch.device(gpu) for gpu in available[:-1]])
    if name not in available:
        refusal = f'There is no device "{choice}" here. Use auto, {", ".join(available)}.'
        advice = "" if "cuda:0" in available else what_to_install(torch.version.cuda)
        raise EndingError(f"{refusal} {advice}".strip())
    verdict = verdict_on(gpu := torch.device(name), retry=True)
    note = verdict.fault and f"The GPU {verdict.fault}. It is used because you asked for it."
    return Device(gpu, verdict.float16, note)


def _first_to_pass(gpus: list[torch.device]) -> Device:
    reason = ""
    for gpu in gpus:
        verdict = verdict_on(gpu)
        if not verdict.fault:
            return Device(gpu, verdict.float16)
        reason = f"The GPU {verdict.fault}, so the CPU is used."
    return Device(CPU, note=f"{reason} {what_to_install(torch.version.cuda)}".strip())
