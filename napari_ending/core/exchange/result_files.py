"""Writing one image's results. Every file is fed from one stream, so their totals agree."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from napari_ending.core.exchange.masks import write_instances
from napari_ending.core.exchange.qupath import GeoJSONWriter
from napari_ending.core.exchange.tables import (
    ENCODING,
    NucleusTableWriter,
    Summary,
    Tally,
    write_counts,
)
from napari_ending.core.images.paths import INSTANCES_SUFFIX
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.runtime.files import replacing

TABLE, GEOJSON, INSTANCES, COUNTS = ".nuclei.csv", ".geojson", INSTANCES_SUFFIX, ".counts.csv"

_TILE_MAX_PX = 25_000_000


def result_paths(
    folder: Path, name: str, slide: Slide, regions: Collection[Region], masks: bool = False
) -> dict[str, Path]:
    """The usual files. A slide's instance map, which is large, is written only with `masks`."""
    is_tile = slide.size[0] * slide.size[1] <= _TILE_MAX_PX
    wanted = {TABLE: True, GEOJSON: True, INSTANCES: masks or is_tile, COUNTS: bool(regions)}
    return {kind: folder / f"{name}{kind}" for kind in wanted if wanted[kind]}


def write_result_files(
    stream: Iterable[Nuclei],
    paths: dict[str, Path],
    slide: Slide,
    model_id: str,
    regions: Sequence[Region] = (),
) -> Summary:
    """Write the kinds of file that `paths` names. None appears until all are complete."""
    everything = Tally()
    by_region = [Tally(region=region.name, area_mm2=region.area_mm2(slide)) for region in regions]
    first_kind, first_path = next(iter(paths.items()))
    summary = Summary(
        image=first_path.name.removesuffix(first_kind),
        model=model_id,
        mpp=slide.mpp,
        pixel_size=str(slide.pixel_size),
        files=[path.name for path in paths.values()],
        tallies=[everything, *by_region],
    )
    with ExitStack() as renames, ExitStack() as files:
        scratch = {kind: renames.enter_context(replacing(path)) for kind, path in paths.items()}

        def text(kind: str, encoding: str) -> TextIO:
            return files.enter_context(scratch[kind].open("w", encoding=encoding, newline=""))

        table = TABLE in paths and NucleusTableWriter(text(TABLE, ENCODING), model_id)
        geojson = GEOJSON in paths and GeoJSONWriter(text(GEOJSON, "ascii"), slide, model_id)
        kept, next_id = [], 1
        for nuclei in stream:
            for writer in (table, geojson):
                if writer:
                    writer.write(next_id, nuclei)
            next_id += len(nuclei)
            everything.add(nuclei)
            for tally, region in zip(by_region, regions, strict=True):
                tally.add(nuclei[region.holds(nuclei.xy)])
            if INSTANCES in paths:
                kept.append(nuclei)
        if geojson:
            geojson.finish()
        if INSTANCES in paths:
            write_instances(scratch[INSTANCES], Nuclei.joined(kept), slide.size, model_id)
        if COUNTS in paths:
            write_counts(text(COUNTS, ENCODING), [summary])
    return summary
