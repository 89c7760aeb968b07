"""Our own results coming back, labels from several sources, and labels that miss the nuclei."""

import csv
import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from shapely.affinity import scale

import napari_ending as ending
from napari_ending.core.exchange.alignment import check_alignment
from napari_ending.core.exchange.label_files import label_files_for, read_annotations
from napari_ending.core.exchange.labelled_images import LabelledImage, read_labelled_images
from napari_ending.core.exchange.result_files import (
    GEOJSON,
    INSTANCES,
    TABLE,
    result_paths,
    write_nuclei,
)
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.remembering import remembered
from napari_ending.core.nuclei.agreement import agree
from napari_ending.core.nuclei.classes import with_classes
from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.nuclei.matching import Outlines
from napari_ending.core.nuclei.outlines import RAYS
from napari_ending.core.nuclei.places import same_nucleus
from napari_ending.core.nuclei.regions import FULLY_LABELLED, Region
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.importing import count_conflicts, import_annotations
from napari_ending.core.project.project import Project
from tests.helpers import read_csv


@pytest.fixture
def results(model, slide, patch_nuclei, tmp_path):
    paths = result_paths(tmp_path, "tile", slide)
    write_nuclei([patch_nuclei], paths, slide, model.id)
    return paths


def claims(paths, slide):
    return [(mark.name, mark.outline is not None) for mark in read_annotations(paths, slide).marks]


def write_table(path, clicks):
    path.parent.mkdir(exist_ok=True)
    path.write_text("x,y,class\n" + "".join(f"{x},{y},{name}\n" for x, y, name in clicks))
    return path


def test_of_our_geojson_only_a_persons_changes_are_labels(results, slide, patch_nuclei):
    features = json.loads(results[GEOJSON].read_text())["features"]
    for feature in features:  # As another program may store them.
        rings = np.round(feature["geometry"]["coordinates"], 1)
        feature["geometry"]["coordinates"] = rings[:, ::-1].tolist()
    features[0]["properties"]["classification"] = {"name": "neutrophil"}
    grown = scale(shapely.geometry.shape(features[50]["geometry"]), 1.2, 1.2)
    features[50]["geometry"] = grown.__geo_interface__
    added = shapely.box(9, 9, 19, 19).__geo_interface__
    features.append({"type": "Feature", "geometry": added, "properties": {"classification": "new"}})
    results[GEOJSON].write_text(json.dumps(features))
    expected = [("neutrophil", False), (patch_nuclei.classes[50], True), ("new", True)]
    assert claims([results[GEOJSON]], slide) == expected


def test_of_our_table_only_a_persons_changes_are_labels(results, slide):
    rows = read_csv(results[TABLE])
    rows[0]["class"], rows[1]["source"] = "neutrophil", "label"
    rows += [rows[2] | {"x": "9"}, {"x": "30", "y": "40", "class": "new"}]
    with results[TABLE].open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    names = [name for name, _ in claims([results[TABLE]], slide)]
    assert names == ["neutrophil", rows[1]["class"], rows[2]["class"], "new"]


def test_of_our_instance_map_only_a_persons_changes_are_labels(results, slide, patch_nuclei, tile):
    (files,) = label_files_for([tile], results[TABLE].parent)
    assert len(files) == 3 and claims(files, slide) == []
    as_a_class = results[INSTANCES].copy(results[INSTANCES].with_name("tile.plasma.tif"))
    with pytest.raises(ending.EndingError, match="our own instance map"):
        claims([as_a_class], slide)

    ids = tifffile.imread(results[INSTANCES])
    ids[ids == 20] = 0
    x, y = patch_nuclei.xy[59].astype(int)
    ids[y - 1 : y + 2, x : x + 14] = 60
    tifffile.imwrite(results[INSTANCES], ids)
    expected = [("not a nucleus", False), (patch_nuclei.classes[59], True)]
    assert claims([results[INSTANCES]], slide) == expected


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda x, y: (x / 2, y / 2), "µm"),
        (lambda x, y: (256 - y, x), "90° clockwise"),
    ],
)
def test_misaligned_labels_are_refused_with_the_cause(slide, clicks, tmp_path, mistake, cause):
    path = write_table(tmp_path / "a.csv", [(*mistake(x, y), name) for x, y, name in clicks])
    with pytest.raises(ending.EndingError, match=f"a.csv: .*{cause}"):
        read_annotations([path], slide)


def test_clicks_are_checked_too_but_may_lie_where_no_nucleus_is_found(patch, slide, clicks):
    with pytest.raises(ending.EndingError, match="swapped"):
        read_labelled_images(patch, [(y, x, name) for x, y, name in clicks], 0.5)
    anywhere = np.random.default_rng(0).random((20, 2)) * slide.size
    check_alignment({slide: [Label(x, y, "a") for x, y in anywhere]}, "")


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["a", "A: b", "a: c", "d"])), max_size=8)
)
def test_imported_labels_agree_or_conflict_whatever_their_order(patch_nuclei, given_labels):
    labels = [
        Label(*patch_nuclei.xy[20 * nucleus] + 0.1 * row, name, Source.IMPORT)
        for row, (nucleus, name) in enumerate(given_labels)
    ]
    said = [{name for n, name in given_labels if n == nucleus} for nucleus in range(4)]
    finest = [names - {"a"} if "d" not in names and len(names) > 1 else names for names in said]
    agreed, _, conflicts = agree(labels, patch_nuclei, 0.5)
    assert sorted(label.name for label in agreed) == sorted(min(n) for n in finest if len(n) == 1)
    assert len(conflicts) == sum(len(names) > 1 for names in finest)


def test_outlines_and_later_clicks(patch_nuclei):
    x, y = patch_nuclei.xy[30].tolist()

    def drawn(shift, radius, name):
        return Label(
            x + shift, y, name, Source.IMPORT, outline=shapely.Point(x + shift, y).buffer(radius)
        )

    def outcome(*labels):
        agreed, _, conflicts = agree(labels, patch_nuclei, 0.5)
        return [(label.name, label.outline is not None) for label in agreed], len(conflicts)

    assert outcome(drawn(0, 5, "a"), Label(x + 1, y, "a: b")) == ([("a: b", True)], 0)
    assert outcome(drawn(0, 5, "a"), drawn(1, 5, "b")) == ([], 1)
    assert outcome(drawn(-2, 2, "a"), drawn(2, 2, "b")) == ([("a", True), ("b", True)], 0)
    assert outcome(Label(x, y, "a"), Label(x + 1, y, "b")) == ([("b", False)], 0)

    # Either side of the edge between two nuclei, and too close to be meant for both.
    touching = Outlines(np.array([(10.0, 10.0), (20.0, 10.0)]), np.full((2, RAYS), 5.0))
    labels = [Label(14, 10, "a", Source.IMPORT), Label(16, 10, "b", Source.IMPORT)]
    assert agree(labels, touching, 0.5).conflicts == [[0, 1]]


def test_two_raters(model, slide, clicks, tile, tmp_path, caplog):
    second = [
        (x + 1.5, y, "stromal" if row < 3 else name) for row, (x, y, name) in enumerate(clicks)
    ]
    paths = [write_table(tmp_path / "a.csv", clicks), write_table(tmp_path / "a.txt", second)]
    with (
        closing(Project(tmp_path / "project", model)) as project,
        detecting(model.network, "cpu") as detector,
    ):

        def take(path):
            import_annotations(project, {1: read_annotations([path], slide)}, detector=detector)
            return project.labels.tally(), count_conflicts(detector, project, [1])

        def features(regions=()):
            return describe_labels(detector, [LabelledImage(cached, project.labels.on(1), regions)])

        project.images.add([replace(ImageEntry.of_file(tile), mpp=0.5)])
        cached = project.images.cached_slide(project.images.all()[0])
        take(paths[0])
        classes = with_classes(model.classes, ["lymphocyte"])
        memory = remembered(model.memory, features(), classes)
        assert take(paths[1]) == take(paths[1]) == ({"lymphocyte": 20, "stromal": 3}, 3)

        whole = Region(FULLY_LABELLED, shapely.box(0, 0, *slide.size), frozenset(["lymphocyte"]))
        described = features([whole])
        assert [label.name for label in described.labels] == ["lymphocyte"] * 17
        assert caplog.text.count("lymphocyte (a.csv) against stromal (a.txt)") == 3
        memory = remembered(memory, described, classes)
        assert len(memory.labelled) == 17 and (same_nucleus(memory, described.disputed) < 0).all()
        parts = list(stream_nuclei(detector, model, cached, labels=project.labels.on(1)))
        assert sum(part.labelled.sum() for part in parts) == 17
        exported = result_paths(tmp_path, "exported", slide)
        write_nuclei(parts, exported, slide, model.id)
        assert take(exported[TABLE]) == take(exported[GEOJSON]) == take(paths[1])

        write_table(paths[1], [(x, y, "lymphocyte") for x, y, _ in second])
        assert take(paths[1])[1] == 0, "a corrected file replaces its own labels"
