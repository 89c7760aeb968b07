"""Each image's counts and census, kept in the cache so that a table needs no image opened.

A file is named by all that decided its contents. So a change to the model, or to an image's labels,
regions or pixel size, leaves that image uncounted, and never wrongly counted.
"""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_ending.core.counting.census import Census, take_census
from napari_ending.core.counting.density import binned_tissue
from napari_ending.core.images.verdict import Verdict
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.nuclei.labels import by_people
from napari_ending.core.nuclei.regions import to_count
from napari_ending.core.nuclei.tallies import Tally
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.files import replacing
from napari_ending.core.runtime.progress import Progress, silent

_RELEASE = version("napari-ending")


class ImageCount(BaseModel):
    """What a table needs of one image."""

    tallies: list[Tally]
    """Empty if the image is unusable."""
    verdict: Verdict
    mpp: float
    names: tuple[str, ...]
    """Of its census's channels."""


class Counts:
    """The counts of one snapshot's images. Any thread may use it."""

    def __init__(self, snapshot: Snapshot, folder: Path) -> None:
        self._snapshot, self._folder = snapshot, folder

    def stored(self, entry: ImageEntry) -> ImageCount | None:
        with (
            suppress(OSError, safetensors.SafetensorError),
            safetensors.safe_open(self._path(entry), "numpy") as file,
        ):
            return ImageCount.model_validate_json(file.metadata()["count"])
        return None

    def count(
        self, detector: Detector, entry: ImageEntry, progress: Progress = silent
    ) -> ImageCount:
        """As an export would count it: within its regions, and with labels in place of calls."""
        if stored := self.stored(entry):
            return stored
        snapshot = self._snapshot
        cached_slide, regions = snapshot.open_image(entry), to_count(snapshot.regions[entry])
        stream = stream_nuclei(
            detector,
            snapshot.model,
            cached_slide,
            regions=regions,
            labels=by_people(snapshot.labels[entry]),
            redraw=False,
            progress=progress,
        )
        census, mpp = take_census(stream), cached_slide.slide.mpp
        tallies = stream.tallies if stream.has_counts else []
        count = ImageCount(tallies=tallies, verdict=stream.verdict, mpp=mpp, names=census.names)
        self.store(entry, count, census, binned_tissue(stream.tissue, regions, mpp))
        return count

    def store(
        self, entry: ImageEntry, count: ImageCount, census: Census, tissue: NDArray[np.float32]
    ) -> None:
        arrays = {name: column for name, column in vars(census).items() if name != "names"}
        data = safetensors.numpy.save(
            arrays | {"tissue": tissue}, {"count": count.model_dump_json()}
        )
        for outdated in self._folder.glob(f"{entry.id}-*"):
            outdated.unlink(missing_ok=True)
        with replacing(self._path(entry)) as scratch:
            scratch.write_bytes(data)

    def census(self, entry: ImageEntry) -> Census:
        """Of an image that has been counted."""
        with safetensors.safe_open(self._path(entry), "numpy") as file:
            names = ImageCount.model_validate_json(file.metadata()["count"]).names
            columns = {key: file.get_tensor(key) for key in {*file.keys()} - {"tissue"}}
        return Census(**columns, names=names)

    def tissue(self, entry: ImageEntry) -> NDArray[np.float32]:
        with safetensors.safe_open(self._path(entry), "numpy") as file:
            return file.get_tensor("tissue")

    def scope(self, entry: ImageEntry) -> str:
        """Changes with which nuclei of an image are counted, but not with what they are called."""
        regions = to_count(self._snapshot.regions[entry])
        shapes = sorted(f"{region.is_excluded} {region.shape.wkb_hex}" for region in regions)
        network = self._snapshot.model.network.fingerprint
        return digest_of([network, entry.digest, str(entry.mpp), str(entry.insisted), *shapes])

    def _path(self, entry: ImageEntry) -> Path:
        snapshot = self._snapshot
        regions = [region.name for region in snapshot.regions[entry]]
        labels = [f"{label.id} {label.name}" for label in snapshot.labels[entry]]
        inputs = digest_of([_RELEASE, snapshot.model.id, self.scope(entry), *regions, *labels])
        return self._folder / f"{entry.id}-{inputs}"
