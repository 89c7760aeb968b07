"""Predicting many images into one folder, here or on a Dask cluster."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from napari_ending.core.exchange.cohort import adding_to_cohort
from napari_ending.core.exchange.label_files import label_files_for, read_regions
from napari_ending.core.exchange.results import Results
from napari_ending.core.exchange.tables import Summary
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.paths import PICTURE_SUFFIXES, TIFF_SUFFIXES, distinct_names
from napari_ending.core.images.tiling import Tile
from napari_ending.core.images.verdict import UnusableImage
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector, detecting
from napari_ending.core.inference.device_choice import choose_device
from napari_ending.core.inference.pieces import Piece, read_piece
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.regions import Region, or_sections, tiles_for
from napari_ending.core.runtime.dask_worker import suit_worker_to_the_network
from napari_ending.core.runtime.devices import Device
from napari_ending.core.runtime.errors import EndingError, as_skipped
from napari_ending.core.runtime.progress import Progress, part, silent, track
from napari_ending.core.runtime.threads import in_parallel

_SMALL_BYTES = 20_000_000
_SMALL_TILES = 4
_OPENED_AT_ONCE = 4
"""Fewer than stay decoded in memory, or an image would be decoded again to be read."""


@dataclass(frozen=True)
class Job:
    """One image to predict, with all that a worker needs to know of it."""

    image: Path
    folder: Path
    name: str
    mpp: float | None
    force_mpp: float | None
    masks: bool
    region_files: Sequence[Path]
    include_unusable: bool


class Outcome(NamedTuple):
    """A job's summary, which has counts, or the reason that it was skipped."""

    job: Job
    result: Summary | EndingError


class _Opened(NamedTuple):
    """A job's image and regions."""

    cached_slide: CachedSlide
    regions: list[Region]


def predict_batch(
    model: Model,
    images: list[Path],
    folder: Path,
    *,
    mpp: float | None = None,
    force_mpp: float | None = None,
    device: str | Device = "auto",
    masks: bool = False,
    regions: Path | None = None,
    include_unusable: bool = False,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """An image that fails is skipped, and its error is its outcome."""
    region_files = label_files_for(images, regions) if regions else [[] for _ in images]
    jobs = [
        Job(
            image.absolute(),
            folder.absolute(),
            name,
            mpp,
            force_mpp,
            masks,
            [f.absolute() for f in files],
            include_unusable,
        )
        for image, name, files in zip(images, distinct_names(images), region_files, strict=True)
    ]
    with adding_to_cohort(folder):
        if scheduler:
            outcomes = _on_cluster(scheduler, model, jobs, device, progress)
            return sorted(outcomes, key=lambda outcome: outcome.job.name)
        with detecting(model.network, device) as detector:
            return list(_here(model, jobs, detector, progress))


def _here(
    model: Model, jobs: list[Job], detector: Detector, progress: Progress
) -> Iterator[Outcome]:
    """Small images share a GPU's batches, or the CPU's cores. A slide's tiles share them anyway."""
    if detector.device.is_gpu:
        yield from _sharing_batches(model, jobs, detector, progress)
    elif len(jobs) > 2 and all(map(_is_small, jobs)):
        outcomes = in_parallel(lambda job: run_job(job, model, detector), jobs)
        for _, outcome in zip(track(jobs, "Finding nuclei", progress), outcomes, strict=True):
            yield outcome
    else:
        for index, job in enumerate(jobs):
            yield run_job(job, model, detector, part(progress, index, len(jobs)))


def _sharing_batches(
    model: Model, jobs: list[Job], detector: Detector, progress: Progress
) -> Iterator[Outcome]:
    """The candidates of small images are found ahead, while earlier images are being written."""

    def read(job: Job) -> tuple[tuple[_Opened | None, list[Tile]], list[Piece]]:
        with suppress(EndingError, OSError):  # It will be met again, and reported, in its turn.
            if _is_small(job):
                opened = _open(job)
                grid = detector.grid(opened.cached_slide.slide)
                is_wanted = grid.count() <= _SMALL_TILES and not _finished(job, model, opened)
                tiles = tiles_for(grid, opened.regions) if is_wanted else []
                return (opened, tiles), [read_piece(grid, tile) for tile in tiles]
        return (None, []), []

    for index, ((opened, tiles), found) in enumerate(
        detector.pipeline(read, jobs, _OPENED_AT_ONCE)
    ):
        if opened:
            for tile, findings in zip(tiles, found, strict=True):
                detector.remember(opened.cached_slide, tile, findings)
        yield run_job(jobs[index], model, detector, part(progress, index, len(jobs)), opened)


def _is_small(job: Job) -> bool:
    is_plain = job.image.suffix.lower() in (*PICTURE_SUFFIXES, *TIFF_SUFFIXES)
    return is_plain and job.image.is_file() and job.image.stat().st_size < _SMALL_BYTES


def run_job(
    job: Job,
    model: Model,
    detector: Detector,
    progress: Progress = silent,
    opened: _Opened | None = None,
) -> Outcome:
    try:
        return Outcome(job, _predict_to_files(job, model, detector, progress, opened))
    except (EndingError, OSError) as error:
        return Outcome(job, as_skipped(error))


def _predict_to_files(
    job: Job, model: Model, detector: Detector, progress: Progress, opened: _Opened | None
) -> Summary:
    """The verdict is known only at the end, so an unusable image that is wanted is run twice."""
    opened = opened or _open(job)

    def write(insisted: bool) -> Summary:
        cached_slide = replace(opened.cached_slide, insisted=insisted)
        stream = stream_nuclei(
            detector, model, cached_slide, regions=opened.regions, progress=progress
        )
        return _results(job, model, opened, insisted).write(stream)

    try:
        summary = _finished(job, model, opened) or write(insisted=False)
        if not summary.tallies:
            raise UnusableImage(opened.cached_slide.slide.name, summary.verdict)
    except UnusableImage:
        if not job.include_unusable:
            raise
        summary = write(insisted=True)
    return summary


def _open(job: Job) -> _Opened:
    slide = open_slide(job.image, job.mpp, job.force_mpp)
    regions = read_regions(job.region_files, slide)
    return _Opened(CachedSlide(slide, keeps=False), or_sections(regions, slide))


def _finished(job: Job, model: Model, opened: _Opened) -> Summary | None:
    insisted = job.include_unusable and _results(job, model, opened, insisted=True).finished()
    return insisted or _results(job, model, opened, insisted=False).finished()


def _results(job: Job, model: Model, opened: _Opened, insisted: bool) -> Results:
    slide, regions = opened.cached_slide.slide, opened.regions
    return Results(
        job.folder, job.name, slide, model.id, regions=regions, masks=job.masks, insisted=insisted
    )


def _on_cluster(
    address: str, model: Model, jobs: list[Job], device: str | Device, progress: Progress
) -> Iterator[Outcome]:
    try:
        import distributed
    except ImportError as error:
        raise EndingError(
            "A scheduler needs the `cluster` extra: pip install distributed."
        ) from error

    with distributed.Client(address) as client:
        # A task of its own, so that the scheduler can send it again if a worker dies.
        shared = client.submit(pickle.loads, pickle.dumps(model), pure=False)

        def submit(job: Job) -> distributed.Future:
            # The scheduler unpickles each task. Given only bytes, it does not need this package.
            task = pickle.dumps(partial(_run_on_worker, job, device))
            return client.submit(lambda t, m: pickle.loads(t)(m), task, shared, pure=False)

        futures, suspects = {submit(job): job for job in jobs}, []
        for done, future in enumerate(distributed.as_completed(futures)):
            progress("Running on the cluster", done / len(jobs))
            job = futures.pop(future)  # Dropped, so that losing its worker does not run it again.
            if isinstance(future.exception(), distributed.KilledWorker):
                suspects.append(job)
            else:
                yield _outcome_of(job, future)
        # Dask blames a worker's death on the tasks waiting there too, so each is tried alone.
        for job in suspects:
            yield _outcome_of(job, submit(job))


def _run_on_worker(job: Job, device: str | Device, model: Model) -> Outcome:
    suit_worker_to_the_network()
    return run_job(job, model, _worker_detector(model, device))


@lru_cache(maxsize=1)
def _worker_detector(model: Model, device: str | Device) -> Detector:
    """Kept between a run's tasks, so that the weights go to the GPU once."""
    return Detector(model.network, choose_device(device))


def _outcome_of(job: Job, future: Any) -> Outcome:
    try:
        return future.result()
    except Exception as error:  # The task's own, or Dask's if it was cancelled or killed.
        return Outcome(job, EndingError(f"{job.image} failed on the cluster: {error}"))
