"""A project's images and labels at one moment, for slow work on another thread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.paths import distinct_names
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.deep.step import Watcher, deep_step
from napari_ending.core.learning.moving import move_to_bundled_network
from napari_ending.core.learning.outlines.step import teach_outlines
from napari_ending.core.learning.quick.fitting import fit_heads
from napari_ending.core.learning.quick.label_features import LabelFeatures, describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.learning.quick.usable import require_usable
from napari_ending.core.model.class_masks import without_labels
from napari_ending.core.model.memory import Memory
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.versions import Version
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, silent, track

_IF_UNUSABLE = 'Put that right, remove its labels, or open it and tick "Count it anyway".'


@dataclass(frozen=True)
class Snapshot:
    """All that learning, review and export need of a project. Later edits do not reach it."""

    project_id: str
    version: Version
    model: Model
    inherited: Memory
    """The tissue that came with the network: other people's, or that of the last deep step."""
    classes: Sequence[NucleusClass]
    read_labels: Callable[[], dict[int, list[Label]]]
    regions: dict[ImageEntry, list[Region]]
    """For every image in the project, those without regions included."""
    labels_digest: str
    withdrawn: frozenset[int]
    open_image: Callable[[ImageEntry], CachedSlide]

    @cached_property
    def labels(self) -> dict[ImageEntry, list[Label]]:
        by_image = self.read_labels()
        return {entry: by_image[entry.id] for entry in self.regions}

    @cached_property
    def file_names(self) -> dict[ImageEntry, str]:
        """What each image's files are called. They differ even if exported one at a time."""
        names = distinct_names([entry.named_path for entry in self.regions])
        return dict(zip(self.regions, names, strict=True))

    def cached_slides(
        self, progress: Progress = silent, needed: Callable[[ImageEntry], object] = lambda _: False
    ) -> dict[ImageEntry, CachedSlide]:
        """An image that cannot be opened is left out, or is an error if it is `needed`."""
        cached_slides = {}
        for entry in track(self.regions, "Opening images", progress):
            try:
                if (cached_slide := self.open_image(entry)).slide.mpp:
                    cached_slides[entry] = cached_slide
            except EndingError:
                if needed(entry):
                    raise
        return cached_slides

    def labelled_images(self, progress: Progress = silent) -> dict[ImageEntry, LabelledImage]:
        return {
            entry: LabelledImage(
                cached_slide,
                self.labels[entry],
                [region for region in self.regions[entry] if region.is_fully_labelled],
            )
            for entry, cached_slide in self.cached_slides(progress, self.labels.get).items()
        }

    def learn(self, detector: Detector, progress: Progress = silent) -> Model:
        images = self._images_to_learn(detector, progress)
        taught = quick_step(
            self._without_own_tissue(self.model),
            describe_labels(detector, images, progress),
            withdrawn=self.withdrawn,
            new_classes=self.classes,
            progress=progress,
        )
        return teach_outlines(detector, taught, images, progress)

    def learn_deeply(
        self, detector: Detector, minutes: float, progress: Progress, watch: Watcher
    ) -> Model:
        return deep_step(
            detector,
            self._without_own_tissue(self.exportable_model()),
            self._images_to_learn(detector, progress),
            minutes=minutes,
            new_classes=self.classes,
            progress=progress,
            watch=watch,
        )

    def move_to_new_network(self, detector: Detector, progress: Progress = silent) -> Model:
        model = self._without_own_tissue(self.exportable_model())
        images = self._images_to_learn(detector, progress)
        return move_to_bundled_network(detector, model, images, self.classes, progress)

    def label_features(
        self, detector: Detector, progress: Progress = silent, warn: bool = True
    ) -> LabelFeatures:
        images = list(self.labelled_images(progress).values())
        return describe_labels(detector, images, progress, warn=warn)

    def exportable_model(self) -> Model:
        """The model, less any trace of the labels and regions deleted since it learnt them."""
        model, memory = self.model, self.model.memory.without(self.withdrawn)
        masks = without_labels(model.class_masks, self.withdrawn)
        model = model if masks == model.class_masks else replace(model, class_masks=masks)
        if len(memory) == len(model.memory) and memory.regions == model.memory.regions:
            return model
        model = replace(model, memory=memory)
        # Heads that this method did not fit would be replaced, not mended. That is left to Learn.
        return replace(model, heads=fit_heads(model)) if len(model.heads.whitening) else model

    def _images_to_learn(self, detector: Detector, progress: Progress) -> list[LabelledImage]:
        images = list(self.labelled_images(progress).values())
        require_usable(detector, images, progress, _IF_UNUSABLE)
        return images

    def _without_own_tissue(self, model: Model) -> Model:
        """The project's own tissue is sampled afresh, in case a scale or an image was wrong."""
        parts = [model.memory[model.memory.source != Source.TISSUE], self.inherited]
        return replace(model, memory=Memory.joined(parts))
