"""Naming the open image's regions, and cutting them out of its counts."""

from dataclasses import replace

from napari_ending.core.nuclei.regions import EXCLUDED_MARK, Region
from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.state.labelling import Labelling


def plain_name(region: Region) -> str:
    return region.name.rstrip(f"{EXCLUDED_MARK} ")


class RegionEdits:
    """Each can be undone."""

    def __init__(self, labelling: Labelling) -> None:
        self._labelling = labelling

    def rename(self, region: Region, name: str) -> None:
        renamed = replace(region, name=" ".join(name.split()))
        if not plain_name(renamed) or renamed.is_fully_labelled:
            raise EndingError(f'A region cannot be called "{name}".')
        self._replace(region, renamed, region.is_excluded or renamed.is_excluded)

    def set_excluded(self, region: Region, is_excluded: bool) -> None:
        self._replace(region, region, is_excluded)

    def delete(self, region: Region) -> None:
        self._labelling.replace_regions([], [region])

    def _replace(self, old: Region, new: Region, is_excluded: bool) -> None:
        name = plain_name(new) + EXCLUDED_MARK * is_excluded
        self._labelling.replace_regions([replace(new, name=name)], [old])
