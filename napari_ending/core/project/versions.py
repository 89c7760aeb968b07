"""The tree of model versions. Each is stored whole, but for what comes with its network."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache

import safetensors.torch

from napari_ending.core.model.migrations import migrated
from napari_ending.core.model.model import Model, Step
from napari_ending.core.model.schema import (
    Header,
    Tensors,
    assemble_model,
    assemble_network,
    learnt_tensors,
    network_tensors,
    reference_tensors,
)
from napari_ending.core.network.network import Network
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.project.classes import ClassRedirects, ClassTable
from napari_ending.core.project.database import Database

STARTING_MODEL = "Starting model"


class Status(StrEnum):
    """What the user has decided about a version."""

    UNREVIEWED = "unreviewed"
    KEPT = "kept"
    DISCARDED = "discarded"


@dataclass(frozen=True)
class Version:
    """A project's record of one model."""

    number: int
    parent: int | None
    created: datetime
    summary: str
    status: Status
    class_ids: tuple[int, ...]
    redirects: ClassRedirects
    labels_digest: str
    """Of the labels that it was taught."""
    spot_check: str
    """The result of a check that release 0.1.0 made, in words."""

    @property
    def name(self) -> str:
        return f"v{self.number}"


class VersionTable:
    """Stores and loads a project's models, and knows which is current."""

    def __init__(self, database: Database, classes: ClassTable) -> None:
        self._database, self._classes = database, classes
        self._networks: dict[str, Network] = {}
        self._load = lru_cache(maxsize=16)(self._read)

    def all(self) -> list[Version]:
        return self._select("ORDER BY number")

    def __getitem__(self, number: int) -> Version:
        return self._select("WHERE number = ?", number)[0]

    @property
    def current(self) -> Version:
        return self[self._database.setting("version")]

    @property
    def root(self) -> int:
        """The earliest ancestor of the current version that shares its network."""
        return self._database.value(
            "WITH RECURSIVE line AS (SELECT number, parent, network FROM versions WHERE number = ? "
            "UNION SELECT v.number, v.parent, v.network FROM versions v JOIN line ON v.number = "
            "line.parent AND v.network = line.network) SELECT MIN(number) FROM line",
            self._database.setting("version"),
        )

    def ancestry(self, number: int, limit: int) -> list[Version]:
        """Up to `limit` versions, oldest first, each built on the last and ending at `number`."""
        line = [self[number]]
        while line[0].parent is not None and len(line) < limit:
            line.insert(0, self[line[0].parent])
        return line

    def model(self, number: int) -> Model:
        """Under the project's present class names and colours."""
        every = self._classes.all()
        return self._load(number, tuple(every[i] for i in self[number].class_ids))

    def add(
        self,
        model: Model,
        parent: int | None,
        status: Status,
        redirects: ClassRedirects,
        labels_digest: str,
        name: str = STARTING_MODEL,
    ) -> Version:
        """Store a version, and make it the current one. One without a parent goes by `name`."""
        database, fingerprint = self._database, model.network.fingerprint
        with database.transaction():
            if not database.value("SELECT 1 FROM networks WHERE fingerprint = ?", fingerprint):
                weights = safetensors.torch.save(network_tensors(model.network))
                database.rows("INSERT INTO networks VALUES (?, ?)", fingerprint, weights)
            digest = model.reference.digest
            if not database.value("SELECT 1 FROM reference_nuclei WHERE digest = ?", digest):
                nuclei = safetensors.torch.save(reference_tensors(model.reference))
                database.rows("INSERT INTO reference_nuclei VALUES (?, ?)", digest, nuclei)
            class_ids = [self._classes.ensure(c) for c in model.classes]
            number = database.value(
                "INSERT INTO versions (parent, created, summary, status, class_ids, redirects, "
                "labels_digest, header, network, reference, tensors) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number",
                parent,
                datetime.now(UTC).isoformat(timespec="seconds"),
                model.lineage[-1].summary if parent else name,
                status,
                json.dumps(class_ids),
                json.dumps(
                    [redirect for redirect in redirects.items() if redirect[0] not in class_ids]
                ),
                labels_digest,
                Header.of(model).model_dump_json(),
                fingerprint,
                digest,
                safetensors.torch.save(learnt_tensors(model)),
            )
            database.set("version", number)
        self._networks.setdefault(fingerprint, model.network)
        return self[number]

    def keep(self, number: int) -> None:
        """Make a version the current one, whatever became of it before."""
        with self._database.transaction():
            self._update(number, status=Status.KEPT)
            self._database.set("version", number)

    def discard_current(self) -> None:
        """Go back to its parent. It stays in the history, and its labels stay in the project."""
        version = self.current
        with self._database.transaction():
            self._update(version.number, status=Status.DISCARDED)
            self.keep(version.parent or version.number)

    def is_draft(self, number: int) -> bool:
        """Whether nothing rests on a version: it was never kept, checked or built on."""
        is_built_on = self._database.value("SELECT 1 FROM versions WHERE parent = ?", number)
        return self[number].status == Status.UNREVIEWED and not is_built_on

    def drop_draft(self, number: int) -> None:
        """Delete a version that a newer one replaces, unless it has ceased to be a draft."""
        if self.is_draft(number) and number != self.current.number:
            self._database.rows("DELETE FROM versions WHERE number = ?", number)

    def set_labels_digest(self, number: int, digest: str) -> None:
        self._update(number, labels_digest=digest)

    def set_redirects(self, number: int, redirects: ClassRedirects) -> None:
        self._update(number, redirects=json.dumps(list(redirects.items())))

    def _update(self, number: int, **values: str) -> None:
        for column, value in values.items():
            self._database.rows(f"UPDATE versions SET {column} = ? WHERE number = ?", value, number)

    def _select(self, clause: str, *values: int) -> list[Version]:
        rows = self._database.rows(
            "SELECT number, parent, created, summary, status, class_ids, redirects, labels_digest, "
            f"spot_check FROM versions {clause}",
            *values,
        )
        return [
            Version(
                number,
                parent,
                datetime.fromisoformat(created),
                summary,
                Status(status),
                tuple(json.loads(class_ids)),
                dict(json.loads(redirects)),
                *rest,
            )
            for number, parent, created, summary, status, class_ids, redirects, *rest in rows
        ]

    def _read(self, number: int, classes: tuple[NucleusClass, ...]) -> Model:
        ((text, fingerprint, *blobs),) = self._database.rows(
            "SELECT header, network, versions.tensors, reference_nuclei.tensors FROM versions "
            "LEFT JOIN reference_nuclei ON reference = digest WHERE number = ?",
            number,
        )
        tensors: Tensors = {}
        for blob in filter(None, blobs):
            tensors |= safetensors.torch.load(blob)
        header = Header.model_validate_json(text)
        if fingerprint not in self._networks:
            weights = self._database.value(
                "SELECT tensors FROM networks WHERE fingerprint = ?", fingerprint
            )
            self._networks[fingerprint] = assemble_network(
                header.network, safetensors.torch.load(weights)
            )
        network = self._networks[fingerprint]
        model = assemble_model(header, network, migrated(header, network, tensors))
        if classes == model.classes:
            return model
        renamed = {old.name: new.name for old, new in zip(model.classes, classes, strict=True)}
        step = Step(kind="edit", summary="Changed class names or colours", renamed=renamed)
        return model.after(step, classes=classes)
