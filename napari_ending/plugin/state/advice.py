"""What the labels suggest doing next, worked out in the background as they are made."""

from typing import NamedTuple

import numpy as np
from psygnal import Signal

from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.learning.suggestions.subtypes import likely_parent
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.open_project import OpenProject

_MOST_LABELS = 1000
"""With more, advice is renewed only after a step, so that clicking stays light."""


class SubtypeOffer(NamedTuple):
    """A class whose labels lie mostly on nuclei of another."""

    name: str
    parent: str


class Advice:
    """Working it out also reads the tissue that Learn needs, so that Learn need not wait."""

    changed = Signal()

    def __init__(self, opened: OpenProject) -> None:
        self._opened, self._lane = opened, opened.jobs.lane(gives_way=True)
        self.class_for_a_deep_step: str | None = None
        self.subtype_offer: SubtypeOffer | None = None
        opened.model_changed.connect(self._drop)
        opened.labels_changed.connect(self._follow_labels)
        opened.jobs.task.changed.connect(self._give_way)

    def renew(self) -> None:
        snapshot = self._opened.project.snapshot()

        def work(detector: Detector, progress: Progress) -> tuple[str | None, SubtypeOffer | None]:
            try:
                features = snapshot.label_features(detector, progress, warn=False)
            except EndingError:  # Learn will say what is wrong.
                return None, None
            return features.class_for_a_deep_step, _offer(snapshot, features)

        self._lane.run(self._opened.jobs.with_detector(work), lambda advice: self._show(*advice))

    def _follow_labels(self) -> None:
        if 0 < self._opened.project.labels.tally().total() <= _MOST_LABELS:
            self.renew()
        else:
            self._drop()

    def _give_way(self) -> None:
        """To the user's own task, which may be about to read the same tissue."""
        if self._opened.jobs.task.activity and self._lane.busy:
            self._lane.cancel()

    def _drop(self) -> None:
        self._lane.cancel()
        self._show(None, None)

    def _show(self, class_for_a_deep_step: str | None, offer: SubtypeOffer | None) -> None:
        self.class_for_a_deep_step, self.subtype_offer = class_for_a_deep_step, offer
        self.changed.emit()


def _offer(snapshot: Snapshot, features: LabelFeatures) -> SubtypeOffer | None:
    """Only for the newest class. The user has already passed over the offer for any other."""
    name = snapshot.classes[-1].name
    own = features.labelled[np.array([label.name == name for label in features.labels], bool)]
    parent = likely_parent(snapshot.model, name, own)
    return SubtypeOffer(name, parent) if parent else None
