"""The `.ending` file: safetensors, with a JSON header. Nothing in it is executable."""

import json
from functools import cache
from pathlib import Path

import safetensors.torch
from pydantic import ValidationError

from napari_ending.core.model.migrations import migrated
from napari_ending.core.model.model import Model
from napari_ending.core.model.schema import (
    FORMAT_VERSION,
    Header,
    Tensors,
    assemble_model,
    assemble_network,
    learnt_tensors,
    network_tensors,
    reference_tensors,
)
from napari_ending.core.model.soundness import check_numbers, check_sound, network_no_larger_than
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.errors import EndingError, describe, first_line
from napari_ending.core.runtime.files import replacing

BUNDLED_MODEL = Path(__file__).parents[2] / "models" / "base.ending"

MAX_FILE_BYTES = 1_000_000_000
MAX_HEADER_BYTES = 20_000_000

_HEADER_KEY = "napari-ending"


def load_model(path: str | Path | None = None) -> Model:
    """Read an `.ending` file of any released format or, with no path, the bundled model.

    Example:
        >>> load_model("lymphocytes.ending").class_names
    """
    return _bundled() if path is None else _read(Path(path))


def save_model(model: Model, path: str | Path) -> None:
    """Write `model` to `path`, which is left as it was if that fails.

    Example:
        >>> save_model(taught, "lymphocytes.ending")
    """
    with replacing(Path(path)) as scratch:
        scratch.write_bytes(model_as_bytes(model))


def model_as_bytes(model: Model) -> bytes:
    tensors = (
        network_tensors(model.network) | reference_tensors(model.reference) | learnt_tensors(model)
    )
    header = Header.of(model).model_dump_json()
    metadata = {_HEADER_KEY: header, "checksum": _checksum(header, tensors)}
    return safetensors.torch.save(tensors, metadata)


@cache
def _bundled() -> Model:
    return _read(BUNDLED_MODEL)


def _read(path: Path) -> Model:
    if not path.is_file():
        raise EndingError(f"The model {path} does not exist.")
    _check_size(path)
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            # Cloned, or the tensors would go on reading a file that may be overwritten.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if _HEADER_KEY not in metadata:
            raise EndingError(f"{path} is not a napari-ending model.")
        text = metadata[_HEADER_KEY]
        if (version := json.loads(text)["format_version"]) > FORMAT_VERSION:
            raise EndingError(
                f"The model {path} has format {version}, and this napari-ending reads up to "
                f"{FORMAT_VERSION}. Upgrade napari-ending to open it."
            )
        if metadata["checksum"] != _checksum(text, tensors):
            raise ValueError("its checksum does not match")
        header = Header.model_validate_json(text)
        check_numbers(tensors)
        with network_no_larger_than(tensors):
            network = assemble_network(header.network, tensors)
        model = assemble_model(header, network, migrated(header, network, tensors))
        check_sound(model)
    except EndingError, ImportError, MemoryError, OSError:
        raise
    except Exception as error:  # Each library that reads a part raises its own kinds.
        cause = describe(error)[:300] if isinstance(error, ValidationError) else first_line(error)
        cause = f"{cause} is missing" if isinstance(error, KeyError) else cause
        raise EndingError(f"The model {path} is damaged, or is not a model: {cause}.") from error
    return model


def _check_size(path: Path) -> None:
    """A safetensors file begins with the length of its header."""
    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
    file_bytes = path.stat().st_size
    if file_bytes > MAX_FILE_BYTES or MAX_HEADER_BYTES < header_bytes < file_bytes:
        raise EndingError(
            f"{path} is too large for a model. The limit is {MAX_FILE_BYTES // 10**6:,} MB, "
            f"of which {MAX_HEADER_BYTES // 10**6} MB may be its header."
        )


def _checksum(header: str, tensors: Tensors) -> str:
    return digest_of([header, *(tensor.numpy() for _, tensor in sorted(tensors.items()))])
