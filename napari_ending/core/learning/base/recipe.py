"""The TOML file that says what base training trains, on which folders and for how long."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from napari_ending.core.network.config import NetworkConfig
from napari_ending.core.runtime.errors import EndingError, describe


class _Section(BaseModel):
    """A table of a recipe, in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Folder(_Section):
    """One labelled folder of a recipe."""

    path: Path
    """Holds `images/`, and one or both of `instances/` and `labels/`."""
    mpp: float = Field(gt=0)
    weight: float = Field(1.0, gt=0)
    """This folder's share of the crops, relative to the other folders'."""
    classes: dict[str, str] = {}
    """From names in the label files to the recipe's classes, or to `unclassified`."""
    complete: bool = True
    """Whether every nucleus is marked. If not, unmarked tissue teaches nothing."""
    outliner: Path | bool = Field(True, union_mode="left_to_right")
    """The model that outlines nuclei marked only by points: the bundled one, a file, or none."""
    exclude: tuple[str, ...] = ()
    """Images to hold out, by name without the extension."""


class Schedule(_Section):
    """How long and how fast to train."""

    steps: int = Field(20_000, ge=1)
    steps_of_mask_head: int = Field(10_000, ge=1)
    batch: int = Field(8, ge=1)
    crop_px: int = Field(160, ge=32, multiple_of=32)
    learning_rate: float = Field(2e-3, gt=0)
    consistency: float = Field(1.0, ge=0)
    """The weight of disagreement between the two views of each place."""
    identity: float = Field(0.1, ge=0)
    """The weight of telling each nucleus from every other."""
    pretrained: bool = True
    """Start from the encoder's published weights, which timm downloads."""
    seed: int = Field(0, ge=0)


class Recipe(_Section):
    """All that decides a base model."""

    classes: tuple[str, ...] = Field(min_length=1)
    folders: tuple[Folder, ...] = Field(min_length=1)
    network: NetworkConfig = NetworkConfig()
    start: Path | None = None
    """A model with this network, to take the first weights from."""
    schedule: Schedule = Schedule()


def read_recipe(path: Path) -> Recipe:
    """Paths in the file are relative to the file."""
    try:
        recipe = Recipe.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise EndingError(f"{path} is not a valid recipe. {describe(error)}.") from error
    except ValueError as error:
        raise EndingError(f"{path} is not valid TOML: {error}.") from error
    folders = tuple(_anchored(folder, path.parent) for folder in recipe.folders)
    return _anchored(recipe, path.parent).model_copy(update={"folders": folders})


def _anchored[S: _Section](section: S, root: Path) -> S:
    paths = {name: root / value for name, value in section if isinstance(value, Path)}
    return section.model_copy(update=paths)
