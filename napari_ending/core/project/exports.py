"""Writing a project's nuclei, with its labels in place of predictions."""

from collections.abc import Sequence
from pathlib import Path

from napari_ending.core.exchange.results import check_overwrite, export, result_paths
from napari_ending.core.exchange.tables import Summary, write_cohort_table
from napari_ending.core.images.paths import distinct_names
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.nuclei.labels import by_people
from napari_ending.core.nuclei.regions import to_count
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import check_writable
from napari_ending.core.runtime.progress import Progress, part, silent


def export_images(
    detector: Detector,
    snapshot: Snapshot,
    entries: Sequence[ImageEntry],
    folder: Path,
    progress: Progress = silent,
) -> list[EndingError]:
    """The files that `napari-ending predict` writes. Returns why any image was skipped."""
    check_writable(folder)
    # Named among all the project's images, so that exports made one at a time never collide.
    everyone = list(snapshot.regions)
    paths = [entry.named_path for entry in everyone]
    names = dict(zip(everyone, distinct_names(paths), strict=True))
    summaries, failures = [], []
    for index, entry in enumerate(entries):
        try:
            slide = snapshot.open_image(entry).slide
            files = result_paths(folder, names[entry], slide, to_count(snapshot.regions[entry]))
            check_overwrite(files)
            share = part(progress, index, len(entries))
            summaries.append(export_image(detector, snapshot, entry, files, share))
        except EndingError as error:
            failures.append(error)
    if len(entries) > 1:
        write_cohort_table(folder, summaries)
    return failures


def export_image(
    detector: Detector,
    snapshot: Snapshot,
    entry: ImageEntry,
    files: dict[str, Path],
    progress: Progress = silent,
) -> Summary:
    """The nuclei in the image's regions or, if it has none, all of them."""
    cached_slide, model = snapshot.open_image(entry), snapshot.model
    regions = to_count(snapshot.regions[entry])
    stream = stream_nuclei(
        detector,
        model,
        cached_slide,
        regions=regions,
        labels=by_people(snapshot.labels[entry]),
        progress=progress,
    )
    return export(stream, files, cached_slide.slide, model.id, regions)
