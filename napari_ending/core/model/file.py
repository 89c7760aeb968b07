"""The `.ending` file: safetensors, with a JSON header. Nothing in it is executable."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from napari_ending.core.model.heads import Heads
from napari_ending.core.model.memory import Memory
from napari_ending.core.model.model import Model, Step
from napari_ending.core.network.config import NetworkConfig
from napari_ending.core.network.network import CLASSIFIER, Network
from napari_ending.core.nuclei.channels import FIRST_CLASS
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.errors import EndingError, describe
from napari_ending.core.runtime.files import replacing

FORMAT_VERSION = 1
BUNDLED_MODEL = Path(__file__).parents[2] / "models" / "base.ending"

_HEADER_KEY = "napari-ending"

Tensors = dict[str, Tensor]


class Header(BaseModel):
    format_version: int = FORMAT_VERSION
    network: NetworkConfig
    classes: tuple[NucleusClass, ...]
    lineage: tuple[Step, ...]

    @classmethod
    def of(cls, model: Model) -> "Header":
        return cls(network=model.network.config, classes=model.classes, lineage=model.lineage)


def load_model(path: str | Path | None = None) -> Model:
    """Read a model file, or with no path, the bundled model."""
    return _bundled() if path is None else _read(Path(path))


def save_model(model: Model, path: str | Path) -> None:
    with replacing(Path(path)) as scratch:
        scratch.write_bytes(model_as_bytes(model))


def model_as_bytes(model: Model) -> bytes:
    tensors = network_tensors(model.network) | learnt_tensors(model)
    header = Header.of(model).model_dump_json()
    metadata = {_HEADER_KEY: header, "checksum": _checksum(header, tensors)}
    return safetensors.torch.save(tensors, metadata)


def network_tensors(network: Network) -> Tensors:
    return {
        f"network.{name}": (t.half() if t.is_floating_point() else t).contiguous()
        for name, t in network.state_dict().items()
    }


def learnt_tensors(model: Model) -> Tensors:
    """All but the network."""
    heads = {f"heads.{name}": t.contiguous() for name, t in vars(model.heads).items()}
    memory = {f"memory.{name}": torch.tensor(a) for name, a in vars(model.memory).items()}
    return (
        heads
        | memory
        | ({"studied": torch.tensor(model.deep_trained)} if len(model.deep_trained) else {})
    )


def assemble_network(config: NetworkConfig, tensors: Tensors) -> Network:
    state = _section(tensors, "network")
    classes = len(state[f"{CLASSIFIER}bias"]) - config.unseen_clusters - 1
    with torch.random.fork_rng(devices=[]):  # Loading must not disturb a caller's random numbers.
        network = Network(config, classes)
    network.load_state_dict(state)
    return network.freeze()


def assemble_model(header: Header, network: Network, tensors: Tensors) -> Model:
    heads = Heads(**_section(tensors, "heads"))
    if heads.channels != FIRST_CLASS + len(header.classes):
        raise ValueError("its heads do not match its classes")
    memory = Memory(**{name: t.numpy() for name, t in _section(tensors, "memory").items()})
    deep_trained = {"deep_trained": tensors["studied"].numpy()} if "studied" in tensors else {}
    return Model(network, heads, header.classes, memory, header.lineage, **deep_trained)


@cache
def _bundled() -> Model:
    return _read(BUNDLED_MODEL)


def _read(path: Path) -> Model:
    if not path.is_file():
        raise EndingError(f"The model {path} does not exist.")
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
        return assemble_model(header, assemble_network(header.network, tensors), tensors)
    except (safetensors.SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else error
        raise EndingError(f"The model {path} is damaged, or is not a model: {cause}") from error


def _section(tensors: Mapping[str, Tensor], section: str) -> Tensors:
    prefix = f"{section}."
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def _checksum(header: str, tensors: Tensors) -> str:
    return digest_of([header, *(tensor.numpy() for _, tensor in sorted(tensors.items()))])
