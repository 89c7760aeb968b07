"""Taking a project's labels and its model out of it, in forms that `learn` reads."""

from pathlib import Path

from napari_ending.core.exchange.qupath import labels_as_geojson
from napari_ending.core.model.file import model_as_bytes
from napari_ending.core.nuclei.classes import RESERVED
from napari_ending.core.nuclei.labels import by_people
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import check_writable, replacing
from napari_ending.core.runtime.own_files import NotOurFile, is_replaceable, mark_as_ours
from napari_ending.core.runtime.progress import Progress, silent, track

_MODEL, _LABELS = "model.ending", "labels"


def export_labels(snapshot: Snapshot, folder: Path, progress: Progress = silent) -> int:
    """Write `model.ending` and `labels/NAME.geojson`, and return the number of labels.

    An earlier export of this project is replaced, if nobody has edited it. Nothing else is.
    """
    check_writable(folder)
    labels = {entry: by_people(own) for entry, own in snapshot.labels.items()}
    contents = {folder / _MODEL: model_as_bytes(snapshot.exportable_model())}
    for entry in track(labels, "Writing labels", progress):
        complete = [region for region in snapshot.regions[entry] if region.classes]
        if labels[entry] or complete:
            classes, origin = [*RESERVED, *snapshot.classes], _origin(snapshot, entry)
            path = folder / _LABELS / f"{snapshot.file_names[entry]}.geojson"
            contents[path] = labels_as_geojson(labels[entry], complete, classes, origin)
    (folder / _LABELS).mkdir(exist_ok=True)
    _replace_earlier_export(folder, contents, snapshot.project_id)
    return sum(map(len, labels.values()))


def _origin(snapshot: Snapshot, entry: ImageEntry) -> tuple[int, int]:
    """Labels can leave even if their image is gone, since each file states its own origin."""
    try:
        return snapshot.open_image(entry).slide.scanned_origin
    except EndingError:
        return 0, 0


def _replace_earlier_export(folder: Path, contents: dict[Path, bytes], project_id: str) -> None:
    for path in contents:
        if not is_replaceable(path, project_id):
            raise NotOurFile(
                f"{path} is not an unedited export of this project, so nothing was written. "
                "Use another folder."
            )
    for path, data in contents.items():
        with replacing(path) as scratch:
            scratch.write_bytes(data)
            mark_as_ours(path, project_id, scratch)
    for path in set(folder.glob(f"{_LABELS}/*.geojson")) - set(contents):
        if is_replaceable(path, project_id):  # Of an image that has no labels any more.
            path.unlink()
