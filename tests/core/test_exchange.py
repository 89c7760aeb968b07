import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import napari_ending as ending
from napari_ending.core.exchange.annotations import is_missing
from napari_ending.core.exchange.geojson import read_geojson
from napari_ending.core.exchange.label_files import label_files_for, read_annotations
from napari_ending.core.exchange.point_table import read_point_table
from napari_ending.core.exchange.result_files import (
    COUNTS,
    GEOJSON,
    INSTANCES,
    TABLE,
    result_paths,
    write_nuclei,
    write_result_files,
)
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.nuclei.classes import RESERVED, NucleusClass, tidy
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.regions import Region
from tests.helpers import read_csv


@pytest.fixture
def read(slide, tmp_path):
    def read(name, content, on=slide):
        data = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_annotations([tmp_path / name], on)

    return read


def points(annotations):
    return [(round(m.x, 2), round(m.y, 2), tidy(m.name)) for m in annotations.marks]


def square(x, y, half=5):
    return shapely.geometry.mapping(shapely.box(x - half, y - half, x + half, y + half))


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.mark.parametrize(
    "text",
    [
        "x,y,class\n10.5,20,a\n",
        "\ufeffx,y,class\r\n10.5,20,a\r\n",
        "Class;Y;X\na;20;10,5\n",
        'My labels\n\n X , Y , CLASS\n\n"10,5", 20, a \n,,\n',
        "sep=;\nx (px);y (px);label\n10.5;20;a",
        "Image\tClassification\tCentroid X µm\tCentroid Y µm\ns.svs\ta\t5.25\t10\ns.svs\t\t1\t1\n",
    ],
)
def test_tables_as_people_save_them(read, text):
    assert points(read("a.csv", text)) == [(10.5, 20, "a")]


@pytest.mark.parametrize("number", ["1,234.5", "1.234,5", "1\xa0234,5", "1'234.5", "1.2345E+3"])
def test_unambiguous_thousands_separators(slide, tmp_path, number):
    (tmp_path / "a.csv").write_text(f"x;y;class\n{number};1;a", encoding="utf-8")
    assert read_point_table(tmp_path / "a.csv", slide).marks[0].x == 1234.5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\n1,2\n", "header row"),
        ("a.csv", "x,y,class\n1,two,a\n", 'line 2: "two"'),
        ("a.csv", "x,y,class\n1,nan,a\n", "line 2"),
        ("a.csv", 'x,y,class\n"1,234",2,a\n', "decimals or thousands"),
        ("a.csv", "x,y,class\n1,5,2,5,a\n", "more values"),
        ("a.csv", "x,y,class\n1,2000,a\n", "outside"),
        ("a.geojson", '{"type": "Feat', "cannot be read"),
        ("a.geojson", {"nuc": {}}, "'type' is missing"),
        ("a.geojson", feature({"type": "Polygon", "coordinates": [[1, 2]]}), "cannot be read"),
        ("a.xml", "<Annotations><Annotation>", "cannot be read"),
        ("a.xml", "<html/>", "ImageScope"),
    ],
)
def test_bad_label_files_are_refused_with_the_cause(read, name, content, message):
    with pytest.raises(ending.EndingError, match=f"{name}.*{message}"):
        read(name, content)


@pytest.mark.parametrize(
    "document",
    [
        [
            {
                **feature(
                    square(30, 40),
                    classification={"name": "B", "colorRGB": -1, "parentClass": {"name": "A"}},
                ),
                "id": "PathDetectionObject",
            }
        ],
        feature(square(30, 40, 25), object_type="detection", classification={"name": "A: B"}),
        {
            "type": "FeatureCollection",
            "features": [
                feature(
                    square(30, 40),
                    classification={"names": ["A", "B"]},
                    measurements={"m": float("nan")},
                )
            ],
        },
        {
            **feature(square(35, 45, 20), objectType="cell", classification="A:B"),
            "nucleusGeometry": square(30, 40),
        },
        feature({"type": "MultiPoint", "coordinates": [[30, 40]]}, classification="A: B"),
        feature(
            square(100, 100, 99), childObjects=[feature(square(30, 40), classification="A: B")]
        ),
    ],
)
def test_each_qupath_dialect(read, document):
    assert points(read("a.geojson", document)) == [(30, 40, "A: B")]


def test_regions_are_told_from_nuclei_and_the_rest_is_reported(read, caplog):
    line = {"type": "LineString", "coordinates": [[0, 0], [9, 9]]}
    features = [
        feature(square(100, 100, 90), classification="Tumor"),
        feature(square(9, 9)),
        feature(line),
    ]
    found = read("a.geojson", features)
    assert ([r.name for r in found.regions], found.marks) == (["Tumor"], [])
    assert "skipped 1 without a class, 1 without an area" in caplog.text


def test_a_detection_is_a_nucleus_however_large(read):
    giant = feature(square(100, 100, 90), objectType="cell", classification="giant")
    assert points(read("a.geojson", giant)) == [(100, 100, "giant")]


def test_imagescope_xml(read):
    def layer(name, kind, corners):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in corners)
        return (
            f'<Annotation Name=""><Attributes><Attribute Name="{name}"/></Attributes><Regions>'
            f'<RegionAttributeHeaders/><Region Type="{kind}" Text="note"><Vertices>{vertices}'
            "</Vertices></Region></Regions></Annotation>"
        )

    corners = [(10, 10), (20, 10), (20, 20), (10, 20)]
    layers = [
        layer("Neutrophil", 0, corners),
        layer("Description", 2, [(30, 30), (50, 40)]),
        layer("Ambiguous", 0, corners),
        layer("Neutrophil", 4, corners[:2]),
    ]
    found = read("a.xml", f"<Annotations>{''.join(layers)}</Annotations>")
    assert points(found) == [(15, 15, "Neutrophil"), (40, 35, "note")]
    assert found.skipped.total() == 2


def test_an_excluded_area_is_cut_out_of_its_region(read):
    def region(side, negative):
        corners = [(0, 0), (side, 0), (side, side), (0, side)]
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in corners)
        return f'<Region NegativeROA="{negative}">{vertices}</Region>'

    layer = f'<Annotation Name="Tumor">{region(200, 0)}{region(100, 1)}</Annotation>'
    assert read("a.xml", f"<Annotations>{layer}</Annotations>").regions[0].shape.area == 30_000


def test_a_project_wide_qupath_table_gives_this_slides_detections(read, slide):
    text = "Image,Object type,Classification,Centroid X px,Centroid Y px\n"
    text += "s.mrxs,Cell,a,1,2\ns.mrxs,Annotation,Tumor,3,4\nt.mrxs,Cell,a,5,6\n"
    scanned = replace(slide, name="s.mrxs", scanned_origin=(100, 10))
    assert points(read("s.csv", text, scanned)) == [(101, 12, "a")]


def test_a_mask_names_its_class(slide, tile, tmp_path):
    mask = np.zeros(slide.size[::-1], np.uint16)
    mask[10:15, 20:25], mask[50:55, 20:25], mask[50:55, 25:30] = 255, 255, 900
    Image.fromarray(mask).save(tmp_path / "tile.plasma cell.png")
    Image.fromarray(mask).save(tmp_path / "tile.tif")
    (files,) = label_files_for([tile], tmp_path)
    expected = [(22.5, 12.5), (22.5, 52.5), (27.5, 52.5)]
    assert points(read_annotations(files, slide)) == [(*xy, "plasma cell") for xy in expected]


def test_labels_that_miss_the_tissue_raise_a_warning(model, patch, caplog):
    image = np.pad(patch, [(0, 0), (100, 0), (0, 0)], constant_values=240)
    ending.learn(model, image, [(30, y, "a") for y in range(20, 200, 20)], mpp=0.5)
    assert "lie where no nucleus was found" in caplog.text


def test_every_file_has_the_same_nuclei_and_says_which_are_labels(
    model, slide, patch_nuclei, tmp_path
):
    labels = [Label(*patch_nuclei.xy[0], "=cmd()"), Label(*patch_nuclei.xy[1], "not a nucleus")]
    regions = [
        Region("+all", shapely.box(0, 0, 500, 500)),
        Region("left", shapely.box(0, 0, 100, 256)),
    ]
    paths = result_paths(tmp_path, "a", slide)
    with detecting(model.network, "cpu") as detector:
        stream = stream_nuclei(detector, model, CachedSlide(slide), regions=regions, labels=labels)
        write_result_files(stream, paths)

    table, counts = read_csv(paths[TABLE]), read_csv(paths[COUNTS])
    document, ids = json.loads(paths[GEOJSON].read_text()), tifffile.imread(paths[INSTANCES])
    assert len(table) == len(document["features"]) - len(regions) == len(patch_nuclei) - 1
    assert (ids.dtype, ids.shape) == (np.uint32, slide.size[::-1])
    assert set(np.unique(ids)) == {0, *(int(row["id"]) for row in table)}
    assert [row["class"] for row in table if row["source"] == "label"] == ["'=cmd()"]
    assert {(row["model"], row["mpp"]) for row in table + counts} == {(model.id, "0.5")}
    assert document["napari-ending"] == {"model": model.id, "mpp": 0.5}
    everywhere = {r["class"]: int(r["count"]) for r in counts if r["region"] == "'+all"}
    assert +Counter(everywhere) == Counter(row["class"] for row in table)
    left = [row for row in counts if row["region"] == "left"]
    assert sum(int(row["count"]) for row in left) == sum(float(row["x"]) <= 100 for row in table)
    assert float(left[1]["per_mm2"]) == pytest.approx(int(left[1]["count"]) / 0.0064, abs=0.1)


names = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1, max_size=12)


def is_a_class(name):
    return not is_missing(name) and not name.endswith("*")


@given(
    names.map(tidy).filter(is_a_class),
    st.integers(0, 10**6),
    st.integers(0, 10**5),
    st.integers(0, 30),
)
def test_exported_labels_come_back_and_predictions_do_not(
    slide, tmp_path_factory, name, seed, origin, count
):
    random, slide = np.random.default_rng(seed), replace(slide, scanned_origin=(origin, 7))
    nuclei = Nuclei(
        xy=20 + 200 * random.random((count, 2)),
        radii=np.tile(random.uniform(0.4, 20, (count, 16)), 2).astype(np.float16),
        channel=np.full(count, 2, np.uint8),
        confidence=random.random(count, np.float32),
        labelled=random.random(count) < 0.5,
        channels=(*RESERVED, NucleusClass(name=name, colour="#010203")),
        mpp=0.5,
    )
    paths = result_paths(tmp_path_factory.mktemp("out"), "a", slide)
    write_nuclei([nuclei[:3], nuclei[3:]], paths, slide, "m1")
    for kind, reader in {TABLE: read_point_table, GEOJSON: read_geojson}.items():
        marks = reader(paths[kind], slide).marks
        assert [mark.name for mark in marks] == [name] * nuclei.labelled.sum()
        assert np.reshape([m[:2] for m in marks], (-1, 2)) == pytest.approx(
            nuclei.xy[nuclei.labelled], abs=0.05
        )
    for item in json.loads(paths[GEOJSON].read_text(encoding="ascii"))["features"]:
        assert shapely.geometry.shape(item["geometry"]).is_valid
        assert item["properties"]["classification"]["color"] == [1, 2, 3]
