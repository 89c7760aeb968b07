"""Storing what label files say in a project.

Labels are written a few at a time, because the window cannot read the project during a write.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from napari_ending.core.exchange.annotations import Annotations
from napari_ending.core.exchange.label_files import as_labels
from napari_ending.core.nuclei.classes import class_key
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.project.labels import Edit
from napari_ending.core.project.project import Change, Project
from napari_ending.core.runtime.progress import Progress, part, silent, track

_LABELS_AT_A_TIME = 1000


def import_annotations(
    project: Project, found: Mapping[int, Annotations], progress: Progress = silent
) -> dict[int, Change]:
    """Store the annotations of each image id. If that fails or is cancelled, none stays.

    Importing a file again takes over its changes, and brings back nothing deleted since.
    """
    changes: dict[int, Change] = {}
    names = {mark.name for annotations in found.values() for mark in annotations.marks}
    existing = project.labels.by_image()()
    try:
        for index, (image, annotations) in enumerate(found.items()):
            added, replaced = list[int](), list[int]()
            changes[image] = Change(Edit(added, replaced))
            news = _news(as_labels(annotations), existing[image], project.labels.rejected(image))
            starts = range(0, len(news), _LABELS_AT_A_TIME)
            for start in track(starts, "Storing labels", part(progress, index, len(found))):
                edit = _store(project, image, news[start : start + _LABELS_AT_A_TIME])
                added += edit.added
                replaced += edit.deleted
        for image, annotations in found.items():
            regions = _store_regions(project, image, annotations.regions, names)
            changes[image] = changes[image]._replace(added_regions=regions)
        progress("Storing labels", 1)  # The last chance to cancel.
    except BaseException:
        for image, change in changes.items():
            project.apply(image, change.inverse(), rejecting=False)
        raise
    return changes


def _news(
    labels: Sequence[Label], existing: Sequence[Label], rejected: set[tuple[float, float, str]]
) -> list[tuple[Label, Label | None]]:
    """The labels that tell the project something, each with the one that it replaces."""
    at = {(old.x, old.y): old for old in existing}
    latest = {(n.x, n.y): n for n in labels if (n.x, n.y, class_key(n.name)) not in rejected}
    return [(new, at.get(xy)) for xy, new in latest.items() if _adds_to(at.get(xy), new)]


def _adds_to(old: Label | None, new: Label) -> bool:
    if old is None:
        return True
    differs = class_key(old.name) != class_key(new.name) or bool(new.outline and not old.outline)
    return differs and old.source <= new.source


def _store(project: Project, image: int, news: Sequence[tuple[Label, Label | None]]) -> Edit:
    replaced = [old.id for _, old in news if old]
    with project.transaction():
        project.labels.apply(Edit([], replaced), rejecting=False)
        return Edit(project.add_labels(image, [new for new, _ in news]).added, replaced)


def _store_regions(
    project: Project, image: int, regions: Sequence[Region], labelled: set[str]
) -> list[Region]:
    """Returns those that were not there. One that names no classes takes the `labelled` ones."""
    present, added = set(project.regions.on(image)), []
    for region in regions:
        region = region.or_complete_for(
            labelled or project.labels.tally(), project.model.base_classes
        )
        classes = frozenset(project.add_class(name).name for name in region.classes)
        if (region := replace(region, classes=classes)) not in present:
            added.append(region)
    project.regions.edit(image, added)
    return added
