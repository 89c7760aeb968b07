"""Taking a project's labels and its model out of it, in forms that `learn` reads."""

import hashlib
from pathlib import Path

from napari_ending.core.exchange.qupath import labels_as_geojson
from napari_ending.core.model.file import model_as_bytes
from napari_ending.core.nuclei.classes import RESERVED
from napari_ending.core.nuclei.labels import by_people
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import check_writable, replacing
from napari_ending.core.runtime.progress import Progress, silent, track

_MODEL, _LABELS, _RECORD = "model.ending", "labels", ".exported"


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
    """The record has a digest of every file that an export has put in `folder`."""

    def signed(data: bytes) -> str:
        return hashlib.sha256(project_id.encode() + data).hexdigest()

    record = folder / _RECORD
    signatures = set(record.read_text().split()) if record.exists() else set()
    present = [
        path for path in (folder / _MODEL, *folder.glob(f"{_LABELS}/*.geojson")) if path.exists()
    ]
    ours = {path for path in present if signed(path.read_bytes()) in signatures}
    for path in present:
        if path in contents and path not in ours:
            raise EndingError(
                f"{path} is not an unedited export of this project, so nothing was written. "
                "Use another folder."
            )
    # The record comes first, so that a killed export can be run again.
    signatures |= set(map(signed, contents.values()))
    for path, data in {record: "\n".join(sorted(signatures)).encode(), **contents}.items():
        with replacing(path) as scratch:
            scratch.write_bytes(data)
    for path in ours - set(contents):
        path.unlink()
