"""A project: what ties its tables together. Slow work takes a `Snapshot` of it."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from napari_ending.core.model.class_edits import merge_classes, remove_class
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.class_tree import tree_of
from napari_ending.core.nuclei.classes import RESERVED, NucleusClass, with_classes
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.project.cache import PrototypeCache
from napari_ending.core.project.cases import CaseTable
from napari_ending.core.project.checks import CheckTable
from napari_ending.core.project.classes import ClassTable
from napari_ending.core.project.cohort import Cohort
from napari_ending.core.project.counts import Counts
from napari_ending.core.project.database import FILE_NAME, Database
from napari_ending.core.project.images import COPIES, ImageTable
from napari_ending.core.project.labels import NO_LABELS, Edit, LabelTable
from napari_ending.core.project.migrations import migrate
from napari_ending.core.project.regions import RegionTable
from napari_ending.core.project.schema import SCHEMA
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.project.versions import STARTING_MODEL, Status, Version, VersionTable
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.files import check_writable, replacing
from napari_ending.core.runtime.progress import Progress, track

_CACHE = "cache"


class Change(NamedTuple):
    """What one action did to one image."""

    labels: Edit = Edit((), ())
    added_regions: Sequence[Region] = ()
    removed_regions: Sequence[Region] = ()

    def inverse(self) -> Change:
        return Change(self.labels.inverse(), self.removed_regions, self.added_regions)


class Project:
    """An open project folder. Every change is on disk when its method returns."""

    def __init__(self, folder: Path, starting_model: Model | None = None) -> None:
        """Open the project in `folder` or, given `starting_model`, create one there."""
        self.folder = folder = folder.absolute()
        if starting_model:
            _check_vacant(folder)
        self._database = database = Database(folder, create=starting_model is not None)
        self.is_open = True
        self.cache = PrototypeCache(folder / _CACHE)
        self.images = ImageTable(database, self.cache)
        self._classes = ClassTable(database)
        self.versions = VersionTable(database, self._classes)
        self.labels = LabelTable(database, self._class_names)
        self.regions = RegionTable(database, self._class_names)
        self.cases = CaseTable(database, self.images)
        self.checks = CheckTable(database, self._classes, self.versions)
        if starting_model:
            with database.transaction():
                database.run(SCHEMA)
                for reserved in RESERVED:
                    self._classes.ensure(reserved)
                self.versions.add(starting_model, None, Status.KEPT, {}, NO_LABELS)
        try:
            migrate(database)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.is_open = False
        self._database.close()

    def transaction(self) -> AbstractContextManager[None]:
        return self._database.transaction()

    @property
    def model(self) -> Model:
        return self.versions.model(self.versions.current.number)

    @property
    def classes(self) -> list[NucleusClass]:
        """The model's, then those that it has yet to learn."""
        version = self.versions.current
        return self._classes.in_use(version.class_ids, version.redirects)

    @property
    def new_classes(self) -> list[str]:
        """Those that were taught here, until the user marks them as old."""
        version = self.versions.current
        start, *_ = self.versions.ancestry(version.number, limit=version.number)
        return self._classes.new_among(version.class_ids, start.class_ids)

    def mark_class_old(self, chosen: NucleusClass, is_old: bool) -> None:
        self._classes.mark_old(self._classes.ensure(chosen), is_old)

    @property
    def has_unlearnt_labels(self) -> bool:
        return self.labels.digest() != self.versions.current.labels_digest

    @property
    def last_image(self) -> int | None:
        return self._database.setting("image")

    @last_image.setter
    def last_image(self, image: int) -> None:
        self._database.set("image", image)

    def add_class(self, name: str) -> NucleusClass:
        """The class of that name: one in use, a retired one brought back, or a new one."""
        version = self.versions.current
        with self.transaction():
            number = self._classes.id_of(name)
            number = number or self._classes.ensure(with_classes(self.classes, [name])[-1])
            if number in version.redirects:
                redirects = {i: heir for i, heir in version.redirects.items() if i != number}
                self.versions.set_redirects(version.number, redirects)
        return self._classes.all()[number]

    def restyle_class(self, old: NucleusClass, name: str, colour: str) -> None:
        """Its subtypes follow a new name."""
        classes = self.classes
        names = tree_of(tuple(classes)).renamed(classes.index(old), name)
        ids = {index: self._classes.ensure(classes[index]) for index in names}
        with self.transaction():
            for index, new_name in names.items():
                own_colour = colour if classes[index] == old else classes[index].colour
                self._classes.restyle(ids[index], new_name, own_colour)

    def retire_class(self, old: NucleusClass, into: NucleusClass | None = None) -> None:
        """Merge a class into another, or remove it. If the model has it, that is a new version."""
        version, model, classes = self.versions.current, self.model, self.classes
        tree_of(tuple(classes)).check_childless(classes.index(old))
        heir = self._classes.ensure(into) if into else None
        redirects = version.redirects | {self._classes.ensure(old): heir}
        if old not in model.classes:
            self.versions.set_redirects(version.number, redirects)
            return
        edited = (
            merge_classes(model, old.name, into.name) if into else remove_class(model, old.name)
        )
        # Two base classes cannot pool their corrections without being fitted again.
        needs_refit = into and old.name in model.base_classes and model.heads.correction.any()
        up_to_date = not self.has_unlearnt_labels and not needs_refit
        with self.transaction():
            added = self.versions.add(
                edited, version.number, Status.UNREVIEWED, redirects, version.labels_digest
            )
            if up_to_date:
                self.versions.set_labels_digest(added.number, self.labels.digest())

    def add_labels(
        self, image: int, labels: Sequence[Label], replacing: Sequence[int] = ()
    ) -> Edit:
        """Classes that the project lacks are added."""
        with self.transaction():
            for name in dict.fromkeys(label.name for label in labels):
                self.add_class(name)
            return self.labels.add(image, labels, replacing)

    def apply(self, image: int, change: Change, rejecting: bool = True) -> None:
        """Make a change again, or its inverse. `rejecting` is as for `LabelTable.apply`."""
        with self.transaction():
            self.labels.apply(change.labels, rejecting)
            self.regions.edit(image, change.added_regions, change.removed_regions)

    def apply_in_batches(
        self, changes: Mapping[int, Change], rejecting: bool, progress: Progress
    ) -> None:
        """By image. Other threads can read in between. If it fails or is cancelled, none stays."""
        batches, applied = [], []
        for image, change in changes.items():
            batches += [(image, Change(edit)) for edit in change.labels.batches()]
            if change.added_regions or change.removed_regions:
                batches.append((image, change._replace(labels=Edit((), ()))))
        try:
            for image, batch in track(batches, "Changing labels", progress):
                self.apply(image, batch, rejecting)
                applied.append((image, batch))
        except BaseException:
            for image, batch in reversed(applied):
                self.apply(image, batch.inverse(), not rejecting)
            raise

    def use_model(self, model: Model, name: str = STARTING_MODEL) -> Version:
        """Start a new line of versions from a model made elsewhere."""
        redirects = self.versions.current.redirects  # Or the next step would teach retired classes.
        return self.versions.add(model, None, Status.KEPT, redirects, NO_LABELS, name)

    def snapshot(self) -> Snapshot:
        entries, regions = self.images.all(), self.regions.by_image()
        return Snapshot(
            project_id=self._database.setting("project"),
            version=self.versions.current,
            model=self.model,
            inherited=self.versions.model(self.versions.root).memory.tissue,
            classes=self.classes,
            read_labels=self.labels.by_image(),
            regions={entry: regions.get(entry.id, []) for entry in entries},
            labels_digest=self.labels.digest(),
            withdrawn=frozenset(self.labels.deleted_ids() + self.regions.deleted_ids()),
            open_image=self.images.cached_slide,
        )

    def cohort(self) -> Cohort:
        snapshot = self.snapshot()
        counts = Counts(snapshot, self.folder / _CACHE / "counts")
        return Cohort(snapshot, counts, self.cases.all(), self.checks)

    def add_step(self, snapshot: Snapshot, learnt: Model) -> Version:
        """Store the result of `snapshot.learn`. Building on a version keeps it."""
        # Read again, since a retired class may have been brought back while the step ran.
        parent = self.versions[snapshot.version.number]
        with self.transaction():
            self.versions.keep(parent.number)
            return self.versions.add(
                learnt, parent.number, Status.UNREVIEWED, parent.redirects, snapshot.labels_digest
            )

    def copy_to(self, folder: Path) -> Project:
        """A copy, opened. It takes the cache with it."""
        _check_vacant(folder)
        entries = self.images.all()
        if (self.folder / COPIES).exists():
            shutil.copytree(self.folder / COPIES, folder / COPIES)
        with replacing(folder / FILE_NAME) as scratch:
            self._database.copy_to(scratch)
        with suppress(OSError):
            (self.folder / _CACHE).rename(folder / _CACHE)
        copy = Project(folder)
        inside = [e for e in entries if e.path and e.path.is_relative_to(self.folder / COPIES)]
        copy.images.add([e for e in entries if e not in inside])
        return copy

    def _class_names(self) -> dict[int, str]:
        return self._classes.names_now(self.versions.current.redirects)


def _check_vacant(folder: Path) -> None:
    check_writable(folder)
    if any(not path.name.startswith(".") for path in folder.iterdir()):
        raise EndingError(f"{folder} is not empty. A project needs a folder of its own.")
