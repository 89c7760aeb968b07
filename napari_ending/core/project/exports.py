"""Writing a project's nuclei, with its labels in place of predictions."""

from collections.abc import Sequence
from pathlib import Path

from napari_ending.core.exchange.cohort import adding_to_cohort
from napari_ending.core.exchange.result_files import write_result_files
from napari_ending.core.exchange.results import Results
from napari_ending.core.exchange.tables import Summary
from napari_ending.core.images.verdict import UnusableImage
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.prediction import NucleusStream, stream_nuclei
from napari_ending.core.nuclei.labels import by_people
from napari_ending.core.nuclei.regions import or_sections, to_count
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.runtime.errors import EndingError, as_skipped
from napari_ending.core.runtime.progress import Progress, part, silent


def export_images(
    detector: Detector,
    snapshot: Snapshot,
    entries: Sequence[ImageEntry],
    folder: Path,
    progress: Progress = silent,
) -> list[EndingError]:
    """The files that `napari-ending predict` writes. Returns why any image was skipped."""
    failures: list[EndingError] = []
    with adding_to_cohort(folder):
        for index, entry in enumerate(entries):
            try:
                stream = _nuclei(detector, snapshot, entry, part(progress, index, len(entries)))
                summary = _results(folder, snapshot.file_names[entry], stream).write(stream)
                if not summary.tallies:
                    failures.append(UnusableImage(entry.name, summary.verdict))
            except (EndingError, OSError) as error:
                failures.append(as_skipped(error))
    return failures


def export_image(
    detector: Detector,
    snapshot: Snapshot,
    entry: ImageEntry,
    files: dict[str, Path],
    progress: Progress = silent,
) -> Summary:
    """Write files that the user has named, by their kind."""
    return write_result_files(_nuclei(detector, snapshot, entry, progress), files)


def _results(folder: Path, name: str, stream: NucleusStream) -> Results:
    return Results(
        folder,
        name,
        stream.cached_slide.slide,
        stream.model.id,
        regions=stream.regions,
        labels=stream.labels,
        insisted=stream.cached_slide.insisted,
    )


def _nuclei(
    detector: Detector, snapshot: Snapshot, entry: ImageEntry, progress: Progress
) -> NucleusStream:
    """Those in the image's regions or, if it has none, all of them."""
    cached_slide = snapshot.open_image(entry)
    return stream_nuclei(
        detector,
        snapshot.model,
        cached_slide,
        regions=or_sections(to_count(snapshot.regions[entry]), cached_slide.slide),
        labels=by_people(snapshot.labels[entry]),
        progress=progress,
    )
