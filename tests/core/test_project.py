import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image

import napari_ending as ending
from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.inference.detector import detecting
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.nuclei.regions import FULLY_LABELLED, Region
from napari_ending.core.project import recent_projects
from napari_ending.core.project.cache import PrototypeCache
from napari_ending.core.project.images import ImageEntry, ImageUnavailable
from napari_ending.core.project.importing import import_annotations
from napari_ending.core.project.label_export import export_labels
from napari_ending.core.project.labels import Edit
from napari_ending.core.project.project import Project
from napari_ending.core.runtime.progress import silent


@pytest.fixture
def project(two_class_model, tile, clicks, tmp_path):
    with closing(Project(tmp_path / "project", two_class_model)) as project:
        (entry,) = project.images.add([ImageEntry.of_file(tile)])
        project.images.set_mpp([entry], 0.5)
        project.add_labels(entry.id, [Label(*click) for click in clicks])
        yield project


def step(project):
    snapshot = project.snapshot()
    with detecting(snapshot.model.network, "cpu") as detector:
        return project.add_step(snapshot, snapshot.learn(detector))


def cached_slide(project):
    return project.images.cached_slide(project.images.all()[0])


def imported(project, labels, progress=silent):
    marks = [Mark(label.x, label.y, label.name) for label in labels]
    return import_annotations(project, {1: Annotations(marks)}, progress)[1].labels


def cached_tiles(project):
    with detecting(project.model.network, "cpu") as detector:
        return detector.cached_tiles(cached_slide(project))


def test_everything_is_there_after_reopening(project, taught):
    project.regions.edit(1, [Region("a", shapely.box(0, 0, 9, 9))])
    step(project)
    labels, regions = project.labels.on(1), project.regions.on(1)
    project.close()
    with closing(Project(project.folder)) as again:
        assert (again.labels.on(1), again.regions.on(1)) == (labels, regions)
        assert again.model.id == taught.id
        assert not again.has_unlearnt_labels
        assert cached_tiles(again)


def test_any_version_returns_exactly_and_knows_its_parent(project, two_class_model):
    second = step(project)
    learnt = project.model.id
    project.versions.discard_current()
    assert project.model.id == two_class_model.id
    assert project.has_unlearnt_labels and len(project.labels.on(1)) == 20
    assert step(project).parent == second.parent == 1
    project.versions.keep(second.number)
    assert project.model.id == learnt


def test_a_deleted_label_stays_deleted_and_leaves_the_memory(project):
    step(project)
    gone = project.labels.on(1)[0].id
    project.labels.apply(Edit([], [gone]))
    assert gone not in project.snapshot().exportable_model().memory.label_id
    step(project)
    assert gone not in project.model.memory.label_id
    project.versions.keep(2)
    assert gone not in [label.id for label in project.labels.on(1)]
    step(project)
    assert gone not in project.model.memory.label_id


def test_a_rename_reaches_every_version_and_label(project):
    step(project)
    project.restyle_class(project.classes[1], "spindle", "#112233")
    project.restyle_class(project.classes[2], "T cell", "#445566")
    assert project.versions.model(1).class_names == ["epithelial", "spindle"]
    assert project.model.classes[2].colour == "#445566"
    assert project.labels.tally() == {"T cell": 20}
    with pytest.raises(ending.EndingError, match="Spindle"):
        project.restyle_class(project.classes[0], "Spindle", "#000000")


def test_merging_or_removing_a_class_loses_no_label(project):
    learnt = step(project)
    project.retire_class(project.classes[2], into=project.classes[1])
    assert project.labels.tally() == {"stromal": 20}
    assert (
        [c.name for c in project.classes] == project.model.class_names == ["epithelial", "stromal"]
    )
    assert not project.has_unlearnt_labels
    project.add_class("lymphocyte")
    assert project.has_unlearnt_labels
    project.versions.keep(learnt.number)
    project.retire_class(project.classes[2])
    assert not project.labels.on(1)
    project.add_class("Lymphocyte")
    assert project.labels.tally() == {"lymphocyte": 20}
    assert project.has_unlearnt_labels
    step(project)
    assert "lymphocyte" in project.model.class_names


def test_importing_again_brings_back_what_was_undone_but_not_what_was_deleted(project):
    labels = [Label(1, 2, "a", Source.IMPORT), Label(3, 4, "a", Source.IMPORT)]
    deleted, undone = imported(project, labels).added
    project.labels.apply(Edit([], [deleted]))
    project.labels.apply(Edit([], [undone]), rejecting=False)
    imported(project, labels)
    assert [label[:2] for label in project.labels.on(1) if label.name == "a"] == [(3, 4)]
    assert project.labels.on(1)[-1].source == Source.CLICK, "a click outranks any import"


def test_deleting_a_correction_restores_the_model(project, taught, patch):
    step(project)
    found = ending.predict(taught, patch, mpp=0.5)
    doubtful = found[(found.classes == "lymphocyte") & (found.confidence < 0.7)].xy[:5]
    edit = project.add_labels(1, [Label(x, y, "stromal") for x, y in doubtful.tolist()])
    step(project)
    assert project.model.id != taught.id
    project.labels.apply(edit.inverse())
    assert project.snapshot().exportable_model().id == taught.id
    step(project)
    assert project.model.id == taught.id


def test_an_image_that_is_gone_can_be_taken_out_and_put_back(project, tile):
    step(project)
    project.images.remove(project.images.all()[0])
    assert not project.labels.tally()
    step(project)
    assert not len(project.model.memory.labelled)
    project.images.add([ImageEntry.of_file(tile)])
    assert project.labels.tally() == {"lymphocyte": 20}


def test_importing_twice_adds_nothing(project):
    labels = [Label(1, 2, "a"), Label(3, 4, "b")]
    assert len(imported(project, labels).added) == 2
    assert imported(project, [*labels, Label(3, 4, "B ")]) == Edit([], [])


@pytest.mark.parametrize("with_images", [True, False])
def test_a_project_can_be_moved(project, tmp_path, with_images, patch):
    project.close()
    (tmp_path / "moved").mkdir()
    for name in ["project"] + ["images"] * with_images:
        shutil.move(tmp_path / name, tmp_path / "moved")
    with closing(Project(tmp_path / "moved" / "project")) as moved:
        assert np.array_equal(cached_slide(moved).slide.levels[0], patch)


def test_a_moved_image_is_relinked_and_a_changed_one_is_noticed(project, tile, patch, tmp_path):
    step(project)
    moved = tile.rename(tmp_path / "elsewhere.png")
    with pytest.raises(ImageUnavailable, match="no longer at"):
        step(project)
    project.images.relink(project.images.all()[0], moved)
    assert cached_tiles(project)

    Image.fromarray(patch[::-1]).save(moved)
    with pytest.raises(ImageUnavailable, match="has changed"):
        cached_slide(project)
    project.images.add([ImageEntry.of_file(moved)])
    with pytest.raises(ImageUnavailable, match="not the image"):
        project.images.relink(project.images.all()[0], moved)
    project.images.relink(project.images.all()[0], moved, even_if_changed=True)
    assert not cached_tiles(project)
    assert len(project.labels.on(1)) == 20


def test_a_new_pixel_size_misses_the_cache_and_asks_to_be_learnt(project):
    step(project)
    project.images.set_mpp(project.images.all(), 0.4)
    assert not cached_tiles(project)
    assert project.has_unlearnt_labels


def test_a_damaged_cache_changes_no_result(project, taught):
    step(project)
    project.versions.discard_current()
    project.close()
    for path in (project.folder / "cache").rglob("*_*"):
        path.write_bytes(path.read_bytes()[:500])
    with closing(Project(project.folder)) as again:
        step(again)
        assert again.model.id == taught.id


def test_the_model_is_the_command_lines_whatever_has_been_looked_at(project, patch, tile, tmp_path):
    """The slide has more tiles than are sampled, each with a different scrap of tissue."""
    pixels = np.full((96, 16 * 1024, 3), 240, np.uint8)
    for column in range(16):
        pixels[:, 1024 * column + 400 :][:, :96] = patch[10 * column :][:96, 13 * column :][:, :96]
    Image.fromarray(pixels).save(tile.with_name("strip.png"))
    (strip,) = project.images.add(
        [replace(ImageEntry.of_file(tile.with_name("strip.png")), mpp=0.5)]
    )
    project.regions.edit(
        1, [Region(FULLY_LABELLED, shapely.box(0, 0, 80, 80), frozenset(["lymphocyte"]))]
    )

    def learnt():
        project.versions.keep(1)
        return project.versions.model(step(project).number).id

    unseen = learnt()
    with detecting(project.model.network, "cpu") as detector:
        assert 0 < len(detector.cached_tiles(project.images.cached_slide(strip))) < 16
        list(detector.detect(project.images.cached_slide(strip)))
    assert learnt() == unseen
    project.cache.clear()
    assert not (project.folder / "cache").exists()
    assert learnt() == unseen
    export_labels(project.snapshot(), tmp_path / "out")
    start, labels = project.versions.model(1), tmp_path / "out" / "labels"
    assert ending.learn(start, tile.parent, labels, mpp=0.5, device="cpu").id == unseen


def test_a_deleted_region_leaves_the_next_step_and_the_exported_model(project, taught):
    region = Region(FULLY_LABELLED, shapely.box(0, 0, 320, 256), frozenset(["lymphocyte"]))
    project.regions.edit(1, [region])
    step(project)
    assert project.model.id != taught.id
    project.labels.apply(edit := Edit([], [project.labels.on(1)[0].id]))
    assert project.snapshot().exportable_model().memory.regions
    project.labels.apply(edit.inverse())
    project.regions.edit(1, [], [region])
    assert project.has_unlearnt_labels
    assert project.snapshot().exportable_model().id == taught.id
    step(project)
    assert project.model.id == taught.id


def test_making_a_class_a_subtype_is_something_to_learn(project):
    step(project)
    project.restyle_class(project.classes[2], "stromal: round", "#112233")
    assert project.has_unlearnt_labels
    step(project)
    project.restyle_class(project.classes[1], "spindle", "#445566")
    assert project.labels.tally() == {"spindle: round": 20} and not project.has_unlearnt_labels


def test_the_cache_keeps_to_its_limit_and_drops_the_least_used(tmp_path):
    tile = Candidates(
        np.zeros((10, 2)), np.zeros((10, 32), np.float16), *np.zeros((2, 10, 64), np.float16)
    )
    cache = PrototypeCache(tmp_path, limit_bytes=11_000)
    for key in "abcd":
        cache.put(key, vars(tile))
        cache.get("a")
    assert sorted(path.name for path in tmp_path.rglob("?") if path.is_file()) == ["a", "c", "d"]
    assert cache.size_bytes <= 11_000


def test_a_second_window_is_kept_out(project):
    with pytest.raises(ending.EndingError, match="open in another window"):
        Project(project.folder)
    project.add_labels(1, [Label(1, 1, "stromal")])
    assert len(project.labels.on(1)) == 21


def test_newer_damaged_and_absent_projects_are_refused(project, tmp_path):
    project.close()
    file = project.folder / "project.sqlite"
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(ending.EndingError, match="format 99"):
        Project(project.folder)
    file.write_bytes(b"nonsense" * 99)
    with pytest.raises(ending.EndingError, match="damaged"):
        Project(project.folder)
    with pytest.raises(ending.EndingError, match="not a project"):
        Project(tmp_path)


def test_only_unnamed_projects_without_work_are_cleared_away(model, tile):
    projects = empty, labelled, still_open = [
        Project(recent_projects.new_unnamed_folder(), model) for _ in "abc"
    ]
    labelled.add_labels(labelled.images.add([ImageEntry.of_file(tile)])[0].id, [Label(1, 1, "a")])
    empty.close()
    labelled.close()
    recent_projects.clear_unused()
    still_open.close()
    assert [project.folder.exists() for project in projects] == [False, True, True]
    assert labelled.folder in recent_projects.latest_first()


def test_a_snapshot_keeps_the_labels_of_its_moment(project):
    labels, snapshot = project.labels.on(1), project.snapshot()
    project.add_labels(1, [Label(5, 5, "late")], replacing=[labels[0].id])
    project.images.remove(project.images.all()[0])
    assert list(snapshot.labels.values()) == [labels]


def test_a_class_brought_back_while_a_step_runs_keeps_its_new_labels(project):
    step(project)
    project.retire_class(project.classes[2], into=project.classes[1])
    snapshot = project.snapshot()
    project.add_labels(1, [Label(5, 5, "lymphocyte")])
    with detecting(snapshot.model.network, "cpu") as detector:
        project.add_step(snapshot, snapshot.learn(detector))
    assert project.labels.tally() == {"lymphocyte": 21}
    assert project.has_unlearnt_labels


@pytest.mark.parametrize(("into", "tally"), [(1, {"stromal": 20}), (None, {})])
def test_another_model_brings_back_no_retired_class(project, model, into, tally):
    step(project)
    project.retire_class(project.classes[2], into and project.classes[into])
    project.use_model(model)
    assert project.labels.tally() == tally


def test_the_project_can_be_read_during_an_import_and_a_cancelled_one_leaves_nothing(project):
    seen = []

    def read_from_another_thread(activity, fraction):
        with ThreadPoolExecutor(1) as window:
            seen.append(window.submit(project.labels.tally).result(timeout=10)["many"])
        if seen[-1] > 2000:
            raise ending.Cancelled

    labels = [Label(n / 20, 9, "many") for n in range(5000)]
    with pytest.raises(ending.Cancelled):
        imported(project, labels, read_from_another_thread)
    assert 0 < seen[1] < 5000
    assert project.labels.tally() == {"lymphocyte": 20}
    assert len(imported(project, labels).added) == 5000


def test_a_fully_labelled_region_keeps_its_classes_through_renames_and_merges(project):
    step(project)
    box = shapely.box(0, 0, 99, 99)
    project.regions.edit(1, [Region(FULLY_LABELLED, box, frozenset(["lymphocyte"]))])
    project.add_labels(1, [Label(5, 5, "later")])
    project.restyle_class(project.classes[2], "T cell", "#445566")
    assert project.regions.on(1)[0].classes == {"T cell"}
    project.retire_class(project.classes[3], into=project.classes[2])
    assert not project.regions.on(1)[0].classes, "the merged class has members without labels"


def test_merging_a_corrected_base_class_leaves_its_corrections_to_be_learnt(project):
    project.add_labels(1, [Label(*project.labels.on(1)[0][:2], "epithelial")])
    step(project)
    project.retire_class(project.classes[0], into=project.classes[1])
    assert project.has_unlearnt_labels
