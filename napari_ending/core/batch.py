"""Predicting many images into one folder, here or on a Dask cluster, and resuming."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from napari_ending.core.exchange.label_files import label_files_for, read_annotations
from napari_ending.core.exchange.results import (
    COUNTS,
    INSTANCES,
    check_overwrite,
    export,
    result_paths,
)
from napari_ending.core.exchange.tables import Summary, write_cohort_table
from napari_ending.core.images.identity import image_digest, image_stamp
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.paths import PICTURE_SUFFIXES, TIFF_SUFFIXES, distinct_names
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.regions import to_count
from napari_ending.core.runtime.devices import Device, choose_device
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.errors import EndingError, plain_words
from napari_ending.core.runtime.files import check_writable, replacing
from napari_ending.core.runtime.progress import Progress, part, silent, track
from napari_ending.core.runtime.threads import in_parallel

_RECORDS = ".finished"
_SMALL_BYTES = 20_000_000


@dataclass(frozen=True)
class Job:
    image: Path
    folder: Path
    name: str
    mpp: float | None
    masks: bool
    region_files: Sequence[Path]


class Outcome(NamedTuple):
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
    write_cohort_table(folder, [result for _, result in outcomes if isinstance(result, Summary)])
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
    except EndingError as error:
        return Outcome(job, type(error)(str(error)))  # Without its traceback, which holds pixels.
    except OSError as error:
        return Outcome(job, EndingError(plain_words(error)))


def _predict_to_files(job: Job, model: Model, device: str | Device, progress: Progress) -> Summary:
    slide = open_slide(job.image, job.mpp)
    regions = to_count(read_annotations(job.region_files, slide).regions)
    if job.region_files and not regions:
        raise EndingError(f"{job.region_files[0]} holds no region of tissue.")
    paths = result_paths(job.folder, job.name, slide, regions, job.masks)
    shapes = [region.name + region.shape.wkb_hex for region in regions]
    inputs = digest_of([model.id, image_stamp(job.image), str(slide.mpp), *paths, *shapes])
    record = job.folder / _RECORDS / f"{job.name}.json"
    origins = [digest_of([str(job.image.resolve())]), image_digest(job.image)]
    ours: list[str] = []
    with suppress(OSError, ValueError):
        done = Summary.model_validate_json(record.read_bytes())
        if done.inputs == inputs and all(path.exists() for path in paths.values()):
            return done
        if not {*origins} & {*done.origins} and any(path.exists() for path in paths.values()):
            raise EndingError(
                f"{job.folder} holds the results of another image called {job.name}, so "
                f"{job.image} was not run. Use another folder, or name both in one command."
            )
        ours = done.files
    check_overwrite(paths)

    # Removed first, so that a run killed between two renames is never taken for finished.
    record.unlink(missing_ok=True)
    with detecting(model.network, device) as detector:
        cached_slide = CachedSlide(slide, keeps=False)
        stream = stream_nuclei(detector, model, cached_slide, regions=regions, progress=progress)
        summary = export(stream, paths, slide, model.id, regions)
    for stale in {f"{job.name}{kind}" for kind in (INSTANCES, COUNTS)} - set(summary.files):
        if stale in ours:
            (job.folder / stale).unlink(missing_ok=True)
    summary.inputs, summary.origins = inputs, origins
    with replacing(record) as scratch:
        scratch.write_text(summary.model_dump_json(), encoding="utf-8")
    return summary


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
