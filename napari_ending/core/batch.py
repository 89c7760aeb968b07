"""Predicting many images into one folder, here or on a Dask cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from napari_ending.core.exchange.label_files import label_files_for, read_annotations
from napari_ending.core.exchange.results import write_cohort_table, write_results
from napari_ending.core.exchange.tables import Summary
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.paths import PICTURE_SUFFIXES, TIFF_SUFFIXES, distinct_names
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.regions import to_count
from napari_ending.core.runtime.devices import Device, choose_device
from napari_ending.core.runtime.errors import EndingError, as_skipped
from napari_ending.core.runtime.files import check_writable
from napari_ending.core.runtime.progress import Progress, part, silent, track
from napari_ending.core.runtime.threads import in_parallel

_SMALL_BYTES = 20_000_000


@dataclass(frozen=True)
class Job:
    """One image to predict, with all that a worker needs to know of it."""

    image: Path
    folder: Path
    name: str
    mpp: float | None
    masks: bool
    region_files: Sequence[Path]


class Outcome(NamedTuple):
    """A job's summary, or the reason that it was skipped."""

    job: Job
    result: Summary | EndingError


def predict_batch(
    model: Model,
    images: list[Path],
    folder: Path,
    *,
    mpp: float | None = None,
    device: str | Device = "auto",
    masks: bool = False,
    regions: Path | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> list[Outcome]:
    """An image that fails is skipped, and its error is its outcome."""
    check_writable(folder)
    region_files = label_files_for(images, regions) if regions else [[] for _ in images]
    jobs = [
        Job(image.absolute(), folder.absolute(), name, mpp, masks, [f.absolute() for f in files])
        for image, name, files in zip(images, distinct_names(images), region_files, strict=True)
    ]
    if scheduler:
        outcomes = list(_on_cluster(scheduler, model, jobs, device, progress))
        outcomes.sort(key=lambda outcome: outcome.job.name)
    else:
        outcomes = list(_here(model, jobs, choose_device(device), progress))
    write_cohort_table(folder)
    return outcomes


def _here(model: Model, jobs: list[Job], device: Device, progress: Progress) -> Iterator[Outcome]:
    """Small images share the cores among them. A slide shares them among its own tiles."""
    if len(jobs) > 2 and device.torch.type == "cpu" and all(map(_is_small, jobs)):
        outcomes = in_parallel(lambda job: run_job(job, model, device), jobs)
        for _, outcome in zip(track(jobs, "Finding nuclei", progress), outcomes, strict=True):
            yield outcome
    else:
        for index, job in enumerate(jobs):
            yield run_job(job, model, device, part(progress, index, len(jobs)))


def _is_small(job: Job) -> bool:
    is_plain = job.image.suffix.lower() in (*PICTURE_SUFFIXES, *TIFF_SUFFIXES)
    return is_plain and job.image.is_file() and job.image.stat().st_size < _SMALL_BYTES


def run_job(job: Job, model: Model, device: str | Device, progress: Progress = silent) -> Outcome:
    try:
        return Outcome(job, _predict_to_files(job, model, device, progress))
    except (EndingError, OSError) as error:
        return Outcome(job, as_skipped(error))


def _predict_to_files(job: Job, model: Model, device: str | Device, progress: Progress) -> Summary:
    slide = open_slide(job.image, job.mpp)
    regions = to_count(read_annotations(job.region_files, slide).regions)
    if job.region_files and not regions:
        raise EndingError(f"{job.region_files[0]} holds no region of tissue.")
    with detecting(model.network, device) as detector:
        cached_slide = CachedSlide(slide, keeps=False)
        stream = stream_nuclei(detector, model, cached_slide, regions=regions, progress=progress)
        return write_results(
            job.folder, job.name, slide, model.id, stream, regions=regions, masks=job.masks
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
        shared = client.submit(lambda: model, pure=False)

        def submit(job: Job) -> distributed.Future:
            return client.submit(run_job, job, shared, device, pure=False)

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


def _outcome_of(job: Job, future: Any) -> Outcome:
    try:
        return future.result()
    except Exception as error:  # The task's own, or Dask's if it was cancelled or killed.
        return Outcome(job, EndingError(f"{job.image} failed on the cluster: {error}"))
