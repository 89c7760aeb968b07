"""The project's blind checks. Their answers are kept apart from the labels, and teach nothing."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import safetensors.numpy

from napari_ending.core.counting.cases import Case
from napari_ending.core.counting.checks.evidence import Evidence
from napari_ending.core.counting.checks.opinion import Opinion
from napari_ending.core.counting.checks.result import CheckResult
from napari_ending.core.counting.checks.sample import QUESTIONS, Sample
from napari_ending.core.project.classes import ClassTable
from napari_ending.core.project.database import Database
from napari_ending.core.project.versions import VersionTable


@dataclass(frozen=True)
class StoredCheck:
    """One check, as it stands."""

    id: int
    version: int
    """The one that drew it."""
    name: str
    created: datetime
    sample: Sample
    scopes: dict[int, str]
    """For each image that it was drawn from, a digest of what was then counted in it."""
    answers: list[str | None]
    """For each nucleus that has been asked about, in the order of `sample`."""
    is_released: bool
    """Whether its answers have become labels, so that they can score no later version."""
    scored_versions: list[int]

    @property
    def unanswered(self) -> int:
        return self.answers.count(None)

    @property
    def finished_answers(self) -> int:
        """Only whole rounds count: people leave the hard nuclei for last."""
        if not self.unanswered:
            return len(self.answers)
        return self.answers.index(None) // QUESTIONS * QUESTIONS

    def shuffled_rows(self) -> list[int]:
        """The order in which to ask, round by round."""
        rows = np.arange(len(self.answers))
        ranks = np.random.default_rng(self.id).random(len(rows))
        return np.lexsort((ranks, rows // QUESTIONS)).tolist()


class CheckTable:
    """Stores checks, their answers, and each scored version's opinion of their nuclei."""

    def __init__(self, database: Database, classes: ClassTable, versions: VersionTable) -> None:
        self._database, self._classes, self._versions = database, classes, versions

    def all(self, scoring: int | None = None) -> list[StoredCheck]:
        """Oldest first. With `scoring`, only those that have scored that version."""
        rows = self._database.rows(
            "SELECT DISTINCT check_id FROM check_opinions WHERE version = coalesce(?, version) "
            "ORDER BY check_id",
            scoring,
        )
        return [self[number] for (number,) in rows]

    def __getitem__(self, check: int) -> StoredCheck:
        ((version, class_id, created, asked, released, scopes, sample),) = self._database.rows(
            "SELECT version, class, created, asked, released, scopes, sample FROM checks "
            "WHERE id = ?",
            check,
        )
        classes, answers = self._classes.all(), self._answer_ids(check)
        scored = self._database.rows("SELECT version FROM check_opinions WHERE check_id = ?", check)
        return StoredCheck(
            id=check,
            version=version,
            name=classes[class_id].name,
            created=datetime.fromisoformat(created),
            sample=Sample(**safetensors.numpy.load(sample)),
            scopes=dict(json.loads(scopes)),
            answers=[classes[answers[i]].name if i in answers else None for i in range(asked)],
            is_released=bool(released),
            scored_versions=[number for (number,) in scored],
        )

    def latest(self, name: str) -> StoredCheck | None:
        query = "SELECT MAX(id) FROM checks WHERE class = ?"
        number = self._database.value(query, self._classes.id_of(name))
        return self[number] if number else None

    def add(
        self, version: int, name: str, sample: Sample, scopes: Mapping[int, str], opinion: Opinion
    ) -> StoredCheck:
        with self._database.transaction():
            check = self._database.value(
                "INSERT INTO checks (version, class, created, asked, scopes, sample) "
                "VALUES (?, ?, ?, ?, ?, ?) RETURNING id",
                version,
                self._classes.id_of(name),
                datetime.now(UTC).isoformat(timespec="seconds"),
                min(QUESTIONS, len(sample)),
                json.dumps(list(scopes.items())),
                safetensors.numpy.save(vars(sample)),
            )
            self.add_opinion(check, version, opinion)
        return self[check]

    def add_opinion(self, check: int, version: int, opinion: Opinion) -> None:
        self._database.rows(
            "INSERT OR IGNORE INTO check_opinions "
            "SELECT ?, number, ? FROM versions WHERE number = ?",
            *(check, safetensors.numpy.save(vars(opinion)), version),
        )

    def answer(self, check: int, answers: Mapping[int, str | None]) -> None:
        """By row of the sample. None takes an answer back."""
        with self._database.transaction():
            for row, name in answers.items():
                self._database.rows(
                    "DELETE FROM check_answers WHERE check_id = ? AND position = ?", check, row
                )
                if name:
                    values = check, row, self._classes.id_of(name)
                    self._database.rows("INSERT INTO check_answers VALUES (?, ?, ?)", *values)

    def extend(self, check: StoredCheck) -> StoredCheck:
        asked = min(len(check.answers) + QUESTIONS, len(check.sample))
        self._database.rows("UPDATE checks SET asked = ? WHERE id = ?", asked, check.id)
        return self[check.id]

    def release(self, check: int) -> None:
        self._database.rows("UPDATE checks SET released = 1 WHERE id = ?", check)

    def results(self, version: int, cases: Mapping[int, Case]) -> dict[str, CheckResult]:
        """Of each class, by the latest check that has measured that version."""
        found = (self.result(check, version, cases) for check in self.all(scoring=version))
        return {result.name: result for result in found if result}

    def result(
        self, check: StoredCheck, version: int, cases: Mapping[int, Case]
    ) -> CheckResult | None:
        evidence = self.evidence(check, version)
        names = {i: cases[i].name if i in cases else "a removed image" for i in check.scopes}
        return evidence.result(names) if evidence else None

    def evidence(self, check: StoredCheck, version: int) -> Evidence | None:
        """None until a round is finished and that version has been scored."""
        query = "SELECT opinion FROM check_opinions WHERE check_id = ? AND version = ?"
        opinion = self._database.value(query, check.id, version)
        if not (opinion and check.finished_answers):
            return None
        # A class that this version has merged into another counts as that one.
        names = self._classes.names_now(self._versions[version].redirects)
        ids = self._answer_ids(check.id)
        answers = [names.get(ids[row], "") for row in range(check.finished_answers)]
        return Evidence(
            check.name, check.sample, Opinion(**safetensors.numpy.load(opinion)), answers
        )

    def _answer_ids(self, check: int) -> dict[int, int]:
        query = "SELECT position, class FROM check_answers WHERE check_id = ?"
        return dict(self._database.rows(query, check))
