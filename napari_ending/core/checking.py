"""Check this class, for scripts and notebooks."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.counting.case_files import cases_of
from napari_ending.core.counting.census import Census, take_census
from napari_ending.core.counting.checks.evidence import Evidence
from napari_ending.core.counting.checks.opinion import Opinion, form_opinion
from napari_ending.core.counting.checks.result import CheckResult
from napari_ending.core.counting.checks.sample import QUESTIONS, Sample, check_size, draw_sample
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.paths import distinct_names, find_images
from napari_ending.core.images.slide import Slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.class_tree import SEPARATOR
from napari_ending.core.nuclei.classes import channel_by_key, class_key
from napari_ending.core.runtime.devices import Device
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, part, silent

logger = logging.getLogger(__name__)


class Question(NamedTuple):
    """A nucleus to name, in full-resolution pixels from the image's top-left corner."""

    image: Path
    x: float
    y: float


@dataclass(frozen=True, repr=False)
class Check:
    """Nuclei for a person to name without seeing the model's calls. `draw_check` makes one."""

    _model: Model
    _name: str
    _slides: Mapping[int, Slide]
    _cases: Mapping[int, str]
    _sample: Sample
    _opinion: Opinion
    _seed: int | None
    _rows: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """The row of the sample behind each question."""

    def __repr__(self) -> str:
        return f"<Check of {self._name}: {len(self._rows)} questions>"

    @property
    def questions(self) -> list[Question]:
        asked = self._sample[self._rows]
        paths = [Path(str(self._slides[image].path)) for image in asked.image.tolist()]
        return [Question(path, *xy) for path, xy in zip(paths, asked.xy.tolist(), strict=True)]

    def extended(self, count: int) -> Check:
        """The same check with `count` questions in all, of which the present ones come first."""
        check_size(count)
        more = np.arange(len(self._rows), min(count, len(self._sample)))
        shuffled = np.random.default_rng(self._seed).permutation(more)
        return replace(self, _rows=np.append(self._rows, shuffled))

    def for_model(
        self, model: Model, *, device: str | Device = "auto", progress: Progress = silent
    ) -> Check:
        """The same questions, to score a model on that has not been taught their answers."""
        if model.network.fingerprint != self._model.network.fingerprint:
            raise EndingError("That model finds other nuclei, so it needs a check of its own.")
        name = _class_meant(self._name, model)
        censuses = _take_censuses(model, self._slides, device, progress)
        opinion = form_opinion(censuses.__getitem__, list(censuses), self._sample, name, progress)
        return replace(self, _model=model, _name=name, _opinion=opinion)

    def estimate(self, answers: Sequence[str]) -> CheckResult:
        """Precision, recall and a corrected count, from a class name for each question.

        A subtype's name counts for its parent. Any other name, such as "other", is not the class.
        """
        answers = list(answers)
        given = sum(isinstance(answer, str) and bool(answer.strip()) for answer in answers)
        if not given == len(answers) == len(self._rows):
            raise EndingError(
                f"Each of the {len(self._rows)} questions needs one class name; {given} of "
                f"{len(answers)} answers have one. Leaving out hard nuclei would bias the result."
            )
        in_drawn_order = [_full_name(answers[i], self._model) for i in self._rows.argsort()]
        evidence = Evidence(self._name, self._sample, self._opinion, in_drawn_order)
        return evidence.result(self._cases)


def draw_check(
    model: Model,
    images: str | Path | Sequence[str | Path],
    name: str,
    *,
    count: int = QUESTIONS,
    cases: str | Path | None = None,
    mpp: float | None = None,
    force_mpp: float | None = None,
    seed: int | None = None,
    device: str | Device = "auto",
    progress: Progress = silent,
) -> Check:
    """Draw nuclei whose true classes will measure one of a model's classes.

    Args:
        model: The model to measure.
        images: A file, a folder, or a list of those. Every one is read whole.
        name: The class. Its subtypes count as it.
        count: How many questions, up to 1,000. There are fewer if there are fewer nuclei.
        cases: A case sheet. Without one, each image is a case.
        mpp: The pixel size in µm of an image that records none.
        force_mpp: A pixel size in µm that overrides the file's own.
        seed: The same seed gives the same questions.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        progress: Called with a description and a fraction. Raise `Cancelled` in it to stop.

    Example:
        >>> check = draw_check(model, "tiles", "neutrophil", mpp=0.25)
        >>> answers = [ask_a_pathologist(*question) for question in check.questions]
        >>> print(check.estimate(answers))
    """
    check_size(count)
    name = _class_meant(name, model)
    paths = find_images([images] if isinstance(images, str | Path) else images)
    names = [case.name for case in cases_of(paths, Path(cases))] if cases else distinct_names(paths)
    slides = {index: open_slide(path, mpp, force_mpp) for index, path in enumerate(paths)}
    censuses = _take_censuses(model, slides, device, progress)
    case_of = {index: names[index] for index in censuses}
    sample = draw_sample(censuses.__getitem__, case_of, name, count, seed, progress)
    opinion = form_opinion(censuses.__getitem__, list(censuses), sample, name, progress)
    return Check(model, name, slides, case_of, sample, opinion, seed).extended(count)


def _take_censuses(
    model: Model, slides: Mapping[int, Slide], device: str | Device, progress: Progress
) -> dict[int, Census]:
    censuses = {}
    with detecting(model.network, device) as detector:
        for index, slide in slides.items():
            share, once = part(progress, index, len(slides)), CachedSlide(slide, keeps=False)
            stream = stream_nuclei(detector, model, once, redraw=False, progress=share)
            censuses[index] = take_census(stream)
            if not stream.has_counts:
                logger.warning(f"{slide.name} was left out: {stream.verdict.reason}.")
                del censuses[index]
    return censuses


def _class_meant(name: str, model: Model) -> str:
    return model.channels[model.channel_of(_full_name(name, model))].name


def _full_name(name: str, model: Model) -> str:
    """A subtype may go by its own name, without its parent's, if that can mean nothing else."""
    key = class_key(name)
    subtypes = [one for one in model.class_names if class_key(one).endswith(SEPARATOR + key)]
    return subtypes[0] if len(subtypes) == 1 and key not in channel_by_key(model.classes) else name
