"""One image's results, as both `predict` and the plugin write them: what stays, and what goes."""

from collections.abc import Sequence
from pathlib import Path

from napari_ending.core.exchange.records import is_complete, read_record, record_path, write_record
from napari_ending.core.exchange.result_files import (
    COUNTS,
    result_paths,
    summary_of,
    write_result_files,
)
from napari_ending.core.exchange.tables import Summary, write_counts
from napari_ending.core.images.identity import identify
from napari_ending.core.images.slide import Slide
from napari_ending.core.images.verdict import UnusableImage
from napari_ending.core.inference.prediction import NucleusStream
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import taking_turns
from napari_ending.core.runtime.own_files import (
    check_replaceable,
    is_replaceable,
    mark_as_ours,
    writing,
)

_EDITION = "3"
"""Raise this when the same inputs would give other files, and finished images will be redone."""


class Results:
    """The files that are wanted for one image, under one model, some regions and some labels."""

    def __init__(
        self,
        folder: Path,
        name: str,
        slide: Slide,
        model_id: str,
        *,
        regions: Sequence[Region] = (),
        labels: Sequence[Label] = (),
        masks: bool = False,
        insisted: bool = False,
    ) -> None:
        self._folder, self._name, self._slide = folder, name, slide
        self._paths = result_paths(folder, name, slide, masks)
        self._record = record_path(folder, name)
        stamp, self._origins = _stamp_and_origins(slide)
        shapes = [region.name + region.shape.wkb_hex for region in regions]
        named = [f"{label.id} {label.name}" for label in labels]
        settings = [model_id, str(slide.mpp), str(insisted)]
        self._inputs = digest_of([_EDITION, stamp, *settings, *self._paths, *shapes, *named])

    def finished(self) -> Summary | None:
        """The summary of an earlier run, if it finished the same work."""
        earlier = read_record(self._record)
        is_same = earlier and earlier.inputs == self._inputs and is_complete(self._folder, earlier)
        return earlier if is_same else None

    def write(self, stream: NucleusStream) -> Summary:
        """`stream` gives the image's nuclei. It is not read if the work is already finished.

        An unusable image gets only its table of counts, with the reason and no counts in it.
        """
        with taking_turns(self._record.with_suffix(".lock"), stream.progress):
            return self.finished() or self._replace(read_record(self._record), stream)

    def _replace(self, earlier: Summary | None, stream: NucleusStream) -> Summary:
        self._check_replaceable(earlier)
        try:
            summary = write_result_files(stream, self._paths, self._make_way)
        except UnusableImage:
            if earlier and self._would_lose(earlier):
                note = f"Its results at {earlier.mpp:g} µm/px were kept."
                raise UnusableImage(self._slide.name, stream.verdict, note) from None
            summary = self._write_refusal(stream)
        for name in set(earlier.files if earlier else ()).difference(summary.files):
            if is_replaceable(stale := self._folder / name):
                stale.unlink(missing_ok=True)
        summary.inputs, summary.origins = self._inputs, self._origins
        write_record(self._record, summary)
        return summary

    def _make_way(self, scratch: dict[str, Path]) -> None:
        for kind, path in self._paths.items():
            check_replaceable(path)  # Again, since a slide can take an hour.
            mark_as_ours(path, contents=scratch[kind])
        # So that a run killed between two renames is never taken for finished.
        self._record.unlink(missing_ok=True)

    def _write_refusal(self, stream: NucleusStream) -> Summary:
        table = self._paths[COUNTS]
        summary = summary_of(stream, {COUNTS: table})
        self._record.unlink(missing_ok=True)
        with writing(table) as scratch:
            write_counts(scratch, [summary])
        return summary

    def _would_lose(self, earlier: Summary) -> bool:
        """Whether those are usable results of the same pixels, at another pixel size."""
        is_rescaled = self._origins[-1] in earlier.origins and earlier.mpp != self._slide.mpp
        is_usable = not earlier.verdict.is_unusable and is_complete(self._folder, earlier)
        return is_rescaled and is_usable

    def _check_replaceable(self, earlier: Summary | None) -> None:
        is_of_a_namesake = earlier and set(earlier.origins).isdisjoint(self._origins)
        if is_of_a_namesake and any(path.exists() for path in self._paths.values()):
            raise EndingError(
                f"{self._folder} holds the results of another image called {self._name}, so "
                f"{self._slide.path or self._slide.name} was not run. Use another folder, or run "
                "both together."
            )
        for path in self._paths.values():
            check_replaceable(path)


def _stamp_and_origins(slide: Slide) -> tuple[str, list[str]]:
    if slide.path is None:
        return str(slide.key), [str(slide.key)]
    digest, stamp = identify(slide.path)
    return stamp, [digest_of([str(slide.path.resolve())]), digest]
