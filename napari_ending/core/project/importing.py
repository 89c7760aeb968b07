"""Storing what label files say in a project.

Labels are written a few at a time, because the window cannot read the project during a write.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from napari_ending.core.exchange.annotations import Annotations
from napari_ending.core.exchange.label_files import as_labels
from napari_ending.core.inference.agreed import nuclei_shared
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.nuclei.agreement import agree, by_nucleus
from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.classes import class_key
from napari_ending.core.nuclei.labels import Label, Source, by_people
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.nuclei.spelling import check_spelling
from napari_ending.core.project.labels import Edit
from napari_ending.core.project.project import Change, Project
from napari_ending.core.runtime.progress import Progress, part, silent, track

_LABELS_AT_A_TIME = 1000

type _News = list[tuple[Label, Label | None]]
"""Labels to add, each with the one that it replaces."""


def import_annotations(
    project: Project,
    found: Mapping[int, Annotations],
    progress: Progress = silent,
    detector: Detector | None = None,
) -> dict[int, Change]:
    """Store the annotations of each image id. If that fails or is cancelled, none stays.

    Importing a file again takes over its changes, and brings back nothing deleted since. Given a
    `detector`, a label is left out if its nucleus has the same one from another file or a click.
    """
    changes: dict[int, Change] = {}
    names = [mark.name for annotations in found.values() for mark in annotations.marks]
    check_spelling(names, [c.name for c in project.classes])
    existing, entries = project.labels.by_image()(), {e.id: e for e in project.images.all()}
    try:
        for index, (image, annotations) in enumerate(found.items()):
            added, replaced = list[int](), list[int]()
            changes[image] = Change(Edit(added, replaced))
            news = _news(as_labels(annotations), existing[image], project.labels.rejected(image))
            if detector and news:
                cached_slide = project.images.cached_slide(entries[image])
                news = _without_repeats(detector, cached_slide, news, existing[image], progress)
            starts = range(0, len(news), _LABELS_AT_A_TIME)
            for start in track(starts, "Storing labels", part(progress, index, len(found))):
                edit = _store(project, image, news[start : start + _LABELS_AT_A_TIME])
                added += edit.added
                replaced += edit.deleted
        for image, annotations in found.items():
            regions = _store_regions(project, image, annotations.regions, set(names))
            changes[image] = changes[image]._replace(added_regions=regions)
        progress("Storing labels", 1)  # The last chance to cancel.
    except BaseException:
        for image, change in changes.items():
            project.apply(image, change.inverse(), rejecting=False)
        raise
    return changes


def count_conflicts(detector: Detector, project: Project, images: Container[int]) -> int:
    """How many nuclei on the images of those ids have labels that disagree."""
    labels, count = project.labels.by_image()(), 0
    for entry in project.images.all():
        if entry.id in images and (own := labels[entry.id]):
            cached_slide = project.images.cached_slide(entry)
            found = nuclei_shared(detector, cached_slide, own)
            count += len(agree(own, found, cached_slide.slide.mpp).conflicts)
    return count


def _news(
    labels: Sequence[Label], existing: Sequence[Label], rejected: set[tuple[float, float, str]]
) -> _News:
    """The labels that tell the project something. Only a file's own labels are replaced."""
    stored, given = {_claim(old): old for old in existing}, {_claim(new): new for new in labels}
    withdrawn = {
        (old.x, old.y, old.file): old
        for claim, old in stored.items()
        if old.source <= Source.IMPORT and claim not in given
    }
    news: _News = []
    for claim, new in given.items():
        if same := stored.get(claim):
            adds_to_it = same.source < new.source or (new.outline and not same.outline)
            if adds_to_it and same.source <= new.source:
                news.append((new, same))
        elif claim not in rejected:
            news.append((new, withdrawn.pop((new.x, new.y, new.file), None)))
    return news


def _claim(label: Label) -> tuple[float, float, str]:
    return label.x, label.y, class_key(label.name)


def _without_repeats(
    detector: Detector,
    cached_slide: CachedSlide,
    news: _News,
    existing: Sequence[Label],
    progress: Progress,
) -> _News:
    """Two labels of one file both stay: they may mark nuclei that the network runs together."""
    replaced = {old.id for _, old in news if old}
    kept = [label for label in by_people(existing) if label.id not in replaced]
    labels = kept + [new for new, _ in news]
    found = nuclei_shared(detector, cached_slide, labels, progress)
    repeats = {
        later - len(kept)
        for rows in by_nucleus(labels, found, cached_slide.slide.mpp)
        for earlier, later in combinations(rows, 2)
        if _says_as_much(labels[earlier], labels[later])
    }
    return [(new, old) for row, (new, old) in enumerate(news) if old or row not in repeats]


def _says_as_much(label: Label, other: Label) -> bool:
    has_the_outline = label.outline is not None or other.outline is None
    return label.file != other.file and has_the_outline and is_kind_of(label.name, other.name)


def _store(project: Project, image: int, news: _News) -> Edit:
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
