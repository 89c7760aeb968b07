import json
import shutil
from contextlib import closing
from dataclasses import replace

import pytest
import shapely
from PIL import Image

import napari_ending as ending
from napari_ending.core.exchange.labelled_images import read_labelled_images
from napari_ending.core.inference.detector import detecting
from napari_ending.core.nuclei.labels import Label, Source, by_people
from napari_ending.core.nuclei.regions import FULLY_LABELLED, Region
from napari_ending.core.project.exports import export_images
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.label_export import export_labels
from napari_ending.core.project.project import Project
from tests.cli.test_commands import run
from tests.helpers import read_csv


def project_of(folder, model, image, labels):
    project = Project(folder, model)
    project.images.add([replace(ImageEntry.of_file(image), mpp=0.5)])
    project.add_labels(1, labels)
    return project


@pytest.fixture
def project(two_class_model, tile, clicks, tmp_path):
    labels = [Label(*click) for click in clicks]
    with closing(project_of(tmp_path / "project", two_class_model, tile, labels)) as project:
        yield project


def export_nuclei(project, folder):
    with detecting(project.model.network, "cpu") as detector:
        return export_images(detector, project.snapshot(), project.images.all(), folder)


def test_export_keeps_another_projects_namesake(project, model, patch, tmp_path):
    Image.fromarray(patch[::-1]).save(tmp_path / "tile.png")
    assert export_nuclei(project, tmp_path / "out") == []
    before = (tmp_path / "out" / "tile.nuclei.csv").read_bytes()
    with closing(project_of(tmp_path / "other", model, tmp_path / "tile.png", [])) as other:
        (failure,) = export_nuclei(other, tmp_path / "out")
    assert "another image called tile" in str(failure)
    assert (tmp_path / "out" / "tile.nuclei.csv").read_bytes() == before


def test_predict_does_not_take_an_export_for_its_own_finished_work(project, model, tile, tmp_path):
    out = tmp_path / "out"
    run("predict", tile, "-o", out, "--mpp", 0.5)
    export_nuclei(project, out)
    assert {row["model"] for row in read_csv(out / "cohort.csv")} == {project.model.id}
    run("predict", tile, "-o", out, "--mpp", 0.5)
    rows = read_csv(out / "tile.nuclei.csv")
    assert {(row["model"], row["source"]) for row in rows} == {(model.id, "prediction")}


def test_export_removes_the_counts_of_a_deleted_region(project, tmp_path):
    region = Region("left", shapely.box(0, 0, 99, 99))
    for added, removed in [([region], []), ([], [region])]:
        project.regions.edit(1, added, removed)
        export_nuclei(project, tmp_path)
        counted = {row["region"] for row in read_csv(tmp_path / "tile.counts.csv")}
        assert counted == {"", *(region.name for region in added)}


def test_the_cohort_table_covers_earlier_runs_and_never_replaces_a_users_own(tile, tmp_path):
    out = tmp_path / "out"
    for image in (tile, shutil.copy(tile, tile.with_name("second.png"))):
        run("predict", image, "-o", out, "--mpp", 0.5)
    assert {row["image"] for row in read_csv(out / "cohort.csv")} == {"tile", "second"}
    (out / "cohort.csv").write_text("patient,age")
    assert "was kept" in run("predict", tile, "-o", out, "--mpp", 0.5)
    assert (out / "cohort.csv").read_text() == "patient,age"


def test_exported_labels_read_back_as_they_were_without_predictions(project, tile, tmp_path):
    cell = shapely.box(10, 10, 140, 40)  # Wider than a nucleus, yet no region.
    project.add_labels(
        1,
        [
            Label(75.0, 25.0, 'Tumor: "ü", positive', outline=cell),
            Label(3.25, 4.5, "not a nucleus"),
            Label(9, 9, "stromal", Source.PREDICTION),
        ],
    )
    region = Region(FULLY_LABELLED, shapely.box(0, 0, 50, 50), frozenset(["lymphocyte"]))
    project.regions.edit(1, [region, Region("to count", shapely.box(0, 0, 200, 200))])
    labels, model_id = by_people(project.labels.on(1)), project.model.id
    project.close()

    assert "22 labels" in run("export", project.folder, "-o", tmp_path / "out")
    (read,) = read_labelled_images(tile, tmp_path / "out" / "labels", 0.5)
    assert [(n.x, n.y, n.name, n.outline) for n in read.labels] == [
        (n.x, n.y, n.name, n.outline) for n in labels
    ]
    assert read.fully_labelled == [region]
    assert ending.load_model(tmp_path / "out" / "model.ending").id == model_id


def test_labels_leave_even_if_their_image_is_gone(project, tile, tmp_path):
    tile.unlink()
    export_labels(project.snapshot(), tmp_path)
    assert len(json.loads((tmp_path / "labels" / "tile.geojson").read_text())["features"]) == 20


def test_a_label_export_replaces_only_its_own_unedited_files(project, model, tile, tmp_path):
    out = tmp_path / "out"
    path = out / "labels" / "tile.geojson"
    export_labels(project.snapshot(), out)
    with (
        closing(project_of(tmp_path / "other", model, tile, [])) as other,
        pytest.raises(ending.EndingError, match=r"model\.ending is not an unedited export"),
    ):
        export_labels(other.snapshot(), out)

    written = path.read_bytes()
    path.write_bytes(written.replace(b"lymphocyte", b"plasma", 1))
    with pytest.raises(ending.EndingError, match=r"tile\.geojson is not an unedited export"):
        export_labels(project.snapshot(), out)
    path.write_bytes(written)
    project.add_labels(1, [], replacing=[label.id for label in project.labels.on(1)])
    assert export_labels(project.snapshot(), out) == 0
    assert not path.exists()


def test_a_region_whose_class_is_gone_is_not_exported(project, tile, tmp_path):
    project.add_class("gone")
    project.regions.edit(
        1, [Region(FULLY_LABELLED, shapely.box(0, 0, 99, 99), frozenset(["gone"]))]
    )
    project.retire_class(project.classes[-1])
    export_labels(project.snapshot(), tmp_path)
    assert not read_labelled_images(tile, tmp_path / "labels", 0.5)[0].fully_labelled
