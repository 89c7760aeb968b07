"""Counts of each class, with the area of tissue that they were counted in."""

from collections.abc import Sequence

from pydantic import BaseModel

from napari_ending.core.images.tissue import TissueMap
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.regions import Region, counted_shape, included, is_counted


class Tally(BaseModel):
    """The count of each class in an image or in one of its regions."""

    region: str | None = None
    """None for all that was counted in the image."""
    area_mm2: float | None = None
    """Of tissue. None only in results that version 0.1 wrote."""
    counts: dict[str, int] = {}

    def add(self, nuclei: Nuclei) -> None:
        self.counts = {name: self.counts.get(name, 0) + n for name, n in nuclei.counts.items()}


class Tallying:
    """Counts one image's nuclei as they come: in the whole, and in each included region."""

    def __init__(self, regions: Sequence[Region]) -> None:
        self._regions = regions
        self._whole = Tally()
        self._parts = [(region, Tally(region=region.name)) for region in included(regions)]

    def add(self, nuclei: Nuclei) -> None:
        nuclei = nuclei[is_counted(self._regions, nuclei.xy)] if self._regions else nuclei
        self._whole.add(nuclei)
        for region, tally in self._parts:
            tally.add(nuclei[region.holds(nuclei.xy)])

    def tallies(self, tissue: TissueMap) -> list[Tally]:
        """The whole first."""
        return [
            tally.model_copy(update={"area_mm2": self._area_mm2(tissue, region)})
            for region, tally in [(None, self._whole), *self._parts]
        ]

    def _area_mm2(self, tissue: TissueMap, within: Region | None) -> float:
        return tissue.area_mm2(counted_shape(self._regions, tissue.size, within))
