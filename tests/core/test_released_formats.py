"""Files of every released format open whole. The fixtures are never made again.

`model.ending`, `project/` and the archive's `deep.ending` hold a toy network. The archive's other
files hold the first bundled network, and `recorded.json` has what the release that wrote them
predicted, in float32. All their labels are model-labelled nuclei of the sample tissue.
"""

import itertools
import json
import os
import shutil
import signal
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import napari_ending as ending
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.learning.moving import can_move, move_to_bundled_network
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.network.config import NetworkConfig
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.matching import nucleus_at
from napari_ending.core.project.database import Database
from napari_ending.core.project.project import Project
from napari_ending.core.review.held_out import hold_out
from napari_ending.core.runtime.devices import Device
from tests.helpers import agreement, near_pairs

FORMAT_1 = Path(__file__).parent.parent / "fixtures" / "format-1"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(FORMAT_1 / "bundled-network.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def recorded(released):
    return json.loads((released / "recorded.json").read_text())


@pytest.fixture
def old_project(released, tmp_path):
    return shutil.copytree(released / "project", tmp_path / "project")


@pytest.fixture(autouse=True)
def _float32(monkeypatch):
    monkeypatch.setattr(Device, "has_bfloat16", False)


def assert_as_recorded(model, record, patch):
    assert (model.id, model.class_names) == (record["id"], record["classes"])
    assert len(model.memory.labelled) == record["labels"]
    found = ending.predict(model, patch, mpp=0.5, device="cpu")
    x, y, classes, confidence = zip(*record["nuclei"], strict=True)
    assert found.classes.tolist() == list(classes)
    assert found.xy == pytest.approx(np.transpose([x, y]), abs=0.02)
    assert found.confidence == pytest.approx(np.array(confidence), abs=0.01)


@pytest.mark.parametrize("name", ["taught", "deep"])
def test_a_model_predicts_what_it_did_and_still_does_once_saved_again(
    released, recorded, patch, name, tmp_path
):
    model = ending.load_model(released / f"{name}.ending")
    assert_as_recorded(model, recorded[name], patch)
    ending.save_model(model, tmp_path / "again.ending")
    assert_as_recorded(ending.load_model(tmp_path / "again.ending"), recorded[name], patch)


def test_a_project_has_its_labels_outlines_regions_merge_and_versions(old_project, recorded, patch):
    with closing(Project(old_project)) as project:
        for number, record in recorded["versions"].items():
            assert_as_recorded(project.versions.model(int(number)), record, patch)
        for entry in project.images.all():
            labels = project.labels.on(entry.id)
            rows = [[n.x, n.y, n.name, n.outline.area if n.outline else None] for n in labels]
            assert rows == recorded["labels"][entry.name]
        regions = [(r.name, r.shape.area) for image in (1, 2) for r in project.regions.on(image)]
        assert regions == [("fully labelled", 60 * 60), ("left", 112 * 192)]
        assert project.labels.tally() == recorded["tally"]
        assert project.versions.current.number == recorded["current"]
        assert "41 of 50" in project.versions.current.spot_check
        assert not project.has_unlearnt_labels


def test_a_model_on_another_encoder():
    model = ending.load_model(FORMAT_1 / "model.ending")
    assert (model.id, model.class_names) == ("m9c4d2a65cfa", ["epithelial", "other", "lymphocyte"])
    assert len(model.memory.labelled) == 10
    found = ending.predict(model, next(FORMAT_1.glob("project/images/*")), mpp=0.5)
    assert found.counts["lymphocyte"] == pytest.approx(46, abs=2)


def test_a_project_on_another_encoder(tmp_path):
    with closing(Project(shutil.copytree(FORMAT_1 / "project", tmp_path / "project"))) as project:
        assert [project.versions.model(n).id for n in (1, 2)] == ["m0c8d2cf5dba", "m9c4d2a65cfa"]
        assert project.labels.tally() == {"lymphocyte": 10}
        assert len(project.labels.deleted_ids()) == 1
        assert [(r.name, r.shape.area) for r in project.regions.on(1)] == [("left", 80 * 128)]
        assert not project.has_unlearnt_labels
        snapshot = project.snapshot()
        with detecting(snapshot.model.network) as detector:
            assert len(snapshot.learn(detector).memory.labelled) == 10


def dump(file):
    with closing(sqlite3.connect(file)) as connection:
        return [*connection.iterdump(), connection.execute("PRAGMA user_version").fetchone()]


def test_a_project_is_copied_and_then_has_the_tables_of_a_new_one(old_project, model, tmp_path):
    def columns(folder):
        with closing(sqlite3.connect(folder / "project.sqlite")) as connection:
            query = "SELECT m.name, p.* FROM sqlite_master m, pragma_table_info(m.name) p"
            return sorted(connection.execute(query))

    before = dump(old_project / "project.sqlite")
    with closing(Project(old_project)) as project:
        assert project.regions.on(1)[0].classes == {"fibroblast", "lymphocyte"}
    Project(tmp_path / "new", model).close()
    assert dump(old_project / "project.format-1.sqlite") == before
    assert columns(old_project) == columns(tmp_path / "new")


def open_and_die(folder, statements):
    """Open a project, and be killed before the SQL statement of that number."""
    rows, remaining = Database.rows, [statements]

    def counted(*arguments):
        remaining[0] -= 1
        if not remaining[0]:
            os.kill(os.getpid(), signal.SIGKILL)
        return rows(*arguments)

    Database.rows = counted
    Project(folder)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_kill_at_any_point_of_a_migration_loses_nothing(processes, tmp_path):
    before = dump(shutil.copy(FORMAT_1 / "project" / "project.sqlite", tmp_path))
    for statements in itertools.count(1):
        folder = shutil.copytree(FORMAT_1 / "project", tmp_path / str(statements))
        child = processes.Process(target=open_and_die, args=(folder, statements))
        child.start()
        child.join()
        with closing(Project(folder)) as project:
            assert project.labels.tally() == {"lymphocyte": 10}
            assert (len(project.regions.on(1)), len(project.versions.all())) == (1, 2)
        assert dump(folder / "project.format-1.sqlite") == before
        if child.exitcode != -signal.SIGKILL:
            break
    assert (child.exitcode, statements > 15) == (0, True)


def test_a_model_can_be_corrected_and_taught_a_subtype(released, recorded, patch):
    model, clicks = ending.load_model(released / "taught.ending"), recorded["taught"]["clicks"]
    before = ending.predict(model, patch, mpp=0.5)
    (x, y, _), *others = clicks
    tumour = before.xy[before.classes == "epithelial"][:8]
    new = [(x, y, "stromal"), *((*xy, "epithelial: odd") for xy in tumour)]
    taught = ending.learn(model, patch, new, mpp=0.5)
    after = ending.predict(taught, patch, mpp=0.5)
    assert len(taught.memory.labelled) == len(clicks) + len(tumour)
    labels = [*new, *others]
    calls = after.classes[nucleus_at(np.array([label[:2] for label in labels]), after)]
    assert calls.tolist() == [name for _, _, name in labels]
    assert after.counts["lymphocyte"] == pytest.approx(before.counts["lymphocyte"], rel=0.3)


def test_a_model_still_knows_the_labels_that_its_deep_step_trained_on(released, recorded, patch):
    model = ending.load_model(released / "deep.ending")
    labels = [Label(*click) for click in recorded["taught"]["clicks"][:8]]
    with detecting(model.network) as detector:
        features = describe_labels(
            detector, [LabelledImage(CachedSlide(open_slide(patch, 0.5)), labels)]
        )
    assert hold_out(model, features).measured.tolist() == [False] * 6 + [True] * 2
    assert "odd" in ending.learn(model, patch, [(*labels[7][:2], "odd")], mpp=0.5).class_names


def test_a_new_field_changes_no_id(model):
    class Later(NetworkConfig):
        later: int = 0

    config = model.network.config
    assert Later(**dict(config)).identity == config.identity
    assert Later(**dict(config), later=16).identity != config.identity


def test_a_project_exports_the_heads_that_it_had_until_it_learns_again(old_project):
    with closing(Project(old_project)) as project:
        gone = project.labels.on(1)[0].id
        project.add_labels(1, [], replacing=[gone])
        exported = project.snapshot().exportable_model()
        assert exported.id == project.model.id and gone not in exported.memory.label_id


@pytest.mark.usefixtures("brief_outlines")
def test_a_project_moves_to_the_new_network_and_back(old_project, model, patch):
    with closing(Project(old_project)) as project:
        snapshot, old = project.snapshot(), project.model
        assert can_move(old) and not can_move(model)
        with detecting(old.network) as detector:
            project.add_step(snapshot, snapshot.move_to_new_network(detector))
        moved = project.model
        assert moved.network.fingerprint == model.network.fingerprint and not can_move(moved)
        assert (moved.classes, moved.lineage[-1].parent) == (old.classes, old.id)
        assert sorted(moved.memory.labelled.label_id) == sorted(old.memory.labelled.label_id)
        assert not project.has_unlearnt_labels
        before, after = (ending.predict(m, patch, mpp=0.5) for m in (old, moved))
        assert agreement(before, after, radius=4) > 0.6
        project.versions.discard_current()
        assert project.model.id == old.id


def test_labels_whose_images_are_gone_move_too(released, patch):
    old = ending.load_model(released / "taught.ending")
    with detecting(old.network) as detector:
        moved = move_to_bundled_network(detector, old, [])
        with pytest.raises(ending.EndingError, match="not on an earlier version"):
            move_to_bundled_network(detector, ending.load_model(FORMAT_1 / "model.ending"), [])
    before, after = (ending.predict(m, patch, mpp=0.5) for m in (old, moved))
    now, were = (found.xy[found.classes == "lymphocyte"] for found in (after, before))
    assert len(near_pairs(now, were, 4)[0]) > max(0.85 * len(now), 0.4 * len(were))
