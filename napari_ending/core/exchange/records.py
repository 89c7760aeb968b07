"""Each finished image has a record in `.finished/`, which says what its files were made from."""

from pathlib import Path

from napari_ending.core.exchange.tables import Summary
from napari_ending.core.images.paths import natural_order
from napari_ending.core.runtime.files import replacing

RECORDS = ".finished"


def record_path(folder: Path, name: str) -> Path:
    return folder / RECORDS / f"{name}.json"


def read_record(path: Path) -> Summary | None:
    try:
        return Summary.model_validate_json(path.read_bytes())
    except OSError, ValueError:
        return None


def write_record(path: Path, summary: Summary) -> None:
    with replacing(path) as scratch:
        scratch.write_text(summary.model_dump_json(), encoding="utf-8")


def is_complete(folder: Path, summary: Summary) -> bool:
    return all((folder / name).exists() for name in summary.files)


def finished_summaries(folder: Path) -> list[Summary]:
    """Of every image whose results are in `folder`, whichever run wrote them, in order of name."""
    records = map(read_record, sorted((folder / RECORDS).glob("*.json"), key=natural_order))
    return [summary for summary in records if summary and is_complete(folder, summary)]
