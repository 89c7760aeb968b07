"""Writing one image's results. Every file is fed from one stream, so their totals agree."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_ending.core.exchange.masks import write_instances
from napari_ending.core.exchange.nucleus_table import NucleusTableWriter
from napari_ending.core.exchange.qupath import GeoJSONWriter
from napari_ending.core.exchange.tables import Summary, write_counts
from napari_ending.core.images.paths import INSTANCES_SUFFIX
from napari_ending.core.images.slide import Slide
from napari_ending.core.images.verdict import UnusableImage
from napari_ending.core.inference.prediction import NucleusStream
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.runtime.files import Write, flushing_early, replacing
from napari_ending.core.runtime.threads import ahead

TABLE, GEOJSON, INSTANCES, COUNTS = ".nuclei.csv", ".geojson", INSTANCES_SUFFIX, ".counts.csv"

_TILE_MAX_PX = 25_000_000
_NUCLEI_AT_A_TIME = 4096
"""Printing them holds the GIL for a few milliseconds. An image's labels come as one part."""


def result_paths(folder: Path, name: str, slide: Slide, masks: bool = False) -> dict[str, Path]:
    """The usual files. A slide's instance map, which is large, is written only with `masks`."""
    is_tile = slide.size[0] * slide.size[1] <= _TILE_MAX_PX
    wanted = {TABLE: True, GEOJSON: True, INSTANCES: masks or is_tile, COUNTS: True}
    return {kind: folder / f"{name}{kind}" for kind in wanted if wanted[kind]}


def write_result_files(
    stream: NucleusStream,
    paths: dict[str, Path],
    before_replacing: Callable[[dict[str, Path]], None] = lambda _: None,
) -> Summary:
    """Write the kinds of file that `paths` names. None appears until all are complete.

    `before_replacing` is given the complete files, by kind, under their scratch names.
    If the image has no counts, `UnusableImage` is raised and no file is touched.
    """
    slide = stream.cached_slide.slide
    with ExitStack() as renames:
        scratch = {kind: renames.enter_context(replacing(path)) for kind, path in paths.items()}
        write_nuclei(stream, scratch, slide, stream.model.id, stream.regions)
        if not stream.has_counts:
            raise UnusableImage(slide.name, stream.verdict)
        summary = summary_of(stream, paths)
        if COUNTS in paths:
            write_counts(scratch[COUNTS], [summary])
        before_replacing(scratch)
    return summary


def summary_of(stream: NucleusStream, paths: dict[str, Path]) -> Summary:
    """Of a stream that has been read."""
    slide = stream.cached_slide.slide
    first_kind, first_path = next(iter(paths.items()))
    return Summary(
        image=first_path.name.removesuffix(first_kind),
        model=stream.model.id,
        mpp=slide.mpp,
        pixel_size=str(slide.pixel_size),
        files=[path.name for path in paths.values()],
        verdict=stream.verdict,
        tallies=stream.tallies if stream.has_counts else [],
    )


def write_nuclei(
    parts: Iterable[Nuclei],
    paths: dict[str, Path],
    slide: Slide,
    model_id: str,
    regions: Sequence[Region] = (),
) -> None:
    """The table, the GeoJSON and the instance map, or those of them that `paths` names."""
    if INSTANCES in paths:
        parts, kept = itertools.tee(parts)
    with ExitStack() as files:

        def opened(kind: str) -> Write:
            return files.enter_context(flushing_early(paths[kind]))

        def after_geojson(numbered: tuple[int, Nuclei]) -> tuple[int, Nuclei]:
            if geojson:
                geojson.write(*numbered)
            return numbered

        table = TABLE in paths and NucleusTableWriter(opened(TABLE), model_id, regions)
        geojson = GEOJSON in paths and GeoJSONWriter(opened(GEOJSON), slide, model_id, regions)
        # Outlines take as long to print as cached nuclei do to classify, so they get a thread.
        with closing(ahead(after_geojson, _numbered(parts), threads=1)) as written:
            for first_id, nuclei in written:
                if table:
                    table.write(first_id, nuclei)
        if geojson:
            geojson.finish()
    if INSTANCES in paths:
        write_instances(paths[INSTANCES], Nuclei.joined(list(kept)), slide.size, model_id)


def _numbered(parts: Iterable[Nuclei]) -> Iterator[tuple[int, Nuclei]]:
    """Runs of at least one nucleus, each with the id of its first."""
    first_id = 1
    for nuclei in parts:
        for start in range(0, len(nuclei), _NUCLEI_AT_A_TIME):
            some = nuclei[start : start + _NUCLEI_AT_A_TIME]
            yield first_id, replace(some, radii=some.radii.astype(np.float32))
            first_id += len(some)
