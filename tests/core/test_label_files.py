"""Label and region files are read as their makers meant, or refused by name."""

import gzip
import io
import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from napari_ending.core.exchange import text
from napari_ending.core.exchange.class_masks import nuclei_of_mask
from napari_ending.core.exchange.label_files import label_files_for, read_annotations, read_regions
from napari_ending.core.exchange.spreadsheet import read_table
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.pixel_size import Calibration
from napari_ending.core.nuclei.spelling import check_spelling, look_alike
from napari_ending.core.runtime.errors import EndingError


@pytest.fixture(scope="module")
def slide(patch):
    return replace(open_slide(patch, 0.5), name="case 1.tif")


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(tmp_path / name)
        else:
            content = content if isinstance(content, str | bytes) else json.dumps(content)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def points(path, slide):
    return [(round(m.x, 2), round(m.y, 2), m.name) for m in read_annotations([path], slide).marks]


def annotation(shape, name, /, **properties):
    properties = {"objectType": "annotation", "classification": {"name": name}, **properties}
    return {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    """The least that is an OpenDocument spreadsheet."""

    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string" office:string-value="{value}"/>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    tables = "".join(
        f'<table:table table:name="{name}">'
        + "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
        + "</table:table>"
        for name, rows in sheets.items()
    )
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest:manifest/>",
            "content.xml": f"<office:document-content>{tables}</office:document-content>",
        }
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "x\ty\tclass\r\n10.5\t20.5\tactivé\r\n".encode("utf-16")),
        ("a.csv", "x,y,class\r\n10.5,20.5,activé\r\n".encode("cp1252")),
        ("a.csv.gz", gzip.compress("x,y,class\n10.5,20.5,activé".encode())),
        ("a.txt", "x\ty\tclass\n10,500\t20,5\tactivé\n"),
        ("a.csv", "image,x,y,class\nb.tif,10.500,20.5,activé\nTotal,,,1\n"),
        ("a.csv", "index,axis-0,axis-1,label\n0,20,10,activé\n"),
        ("a.csv", "label,centroid-0,centroid-1,class\n7,20,10,activé\n"),
        ("a.csv", '"","x","y","class"\n"1",10.5,20.5,"activé"\n"2",3,4,NA\n"3",NA,NA,"b"\n'),
        ("a.csv", " ,Label,Area,X,Y,Class\n1,case 1.tif,0,10.5,20.5,activé\n"),
        (
            "a.ods",
            workbook(notes=[["Hello"]], b=[["Title"], ["X", "Y", "Class"], [10.5, 20.5, "activé"]]),
        ),
    ],
)
def test_tables_of_other_programs(save, slide, name, content):
    assert points(save(name, content), slide) == [(10.5, 20.5, "activé")]


def test_an_excel_sheet_with_a_merged_case_number(save):
    image, case, a, b = (f"<is><t>{text}</t></is>" for text in ("image", "case", "a.svs", "b.svs"))
    cells = {"A1": image, "B1": case, "A2": a, "A3": b}
    data = "".join(f'<c r="{at}" t="inlineStr">{text}</c>' for at, text in cells.items())
    book = {
        "_rels/.rels": '<Relationships><Relationship Id="1" Target="xl/workbook.xml" '
        'Type="x/relationships/officeDocument"/></Relationships>',
        "xl/workbook.xml": '<workbook><sheets><sheet name="a" r:id="1"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": '<Relationships><Relationship Id="1" '
        'Type="x/worksheet" Target="worksheets/a.xml"/></Relationships>',
        "xl/worksheets/a.xml": f'<worksheet><sheetData><row>{data}<c r="B2"><v>12</v></c></row>'
        '</sheetData><mergeCells><mergeCell ref="B2:B3"/></mergeCells></worksheet>',
    }
    table = read_table(save("cases.xlsx", zipped(book)), "image|case")
    assert table.rows == [(2, ["a.svs", "12"]), (3, ["b.svs", "12"])]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", " ,Label,Area,X,Y\n1,CASE_1.tif,0,3,4\n", "no class column"),
        ("a.csv", " ,Label,Area,X,Y\n1,untitled,0,3,4\n", "no class column"),
        ("a.csv", "Label,X,Y\ncase 1,3,4\n", "no class column"),
        ("a.csv", "label,x,y\n1,3,4\n2,5,6\n", "no class column"),
        ("a.csv", "label,x,y\ncell_1,3,4\ncell_2,5,6\ncell_3,7,8\n", "no class column"),
        ("a.csv", "index,axis-0,axis-1\n0,3,4\n", "no class column"),
        ("a.csv", "x,y,class\n3,4,NA\n", "no row has a value in its class column"),
        ("a.csv", "index,axis-0,axis-1,axis-2,class\n0,0,3,4,a\n", "three axes"),
        ("a.csv", 'x,y,class\n1,2,"a\n3,4,b\n', "line 2: a quotation mark"),
        ("a.csv", "image,x,y,class\nb.tif,1,2,a\nc.tif,1,2,a\n", "other images"),
        ("a.csv", "x,y,class,source\n1,2,a,prediction\n", "version 0.1"),
        (
            "a.ods",
            workbook(**dict.fromkeys("bc", (("x", "y", "class"), (1, 2, "a")))),
            '"b" and "c"',
        ),
        ("a.csv", "x;y;class\n1.400;2,5;a\n", "decimals or thousands"),
        ("a.xlsx", zipped({"sheet1.xml": '<dimension ref="A1:CQ1000000"/>'}), "by 95 columns"),
        ("a.xlsx", b"x,y,class", "workbook"),
        ("a.geojson.gz", gzip.compress(b"[]")[:-4], "unpacked"),
        ("a.zip", zipped({"0001.roi": "Iout"}), "one GeoJSON"),
        ("a.b.png", b"not a picture", "cannot be read"),
        ("a.b.png", np.zeros((9, 9), np.uint8), "9 x 9 pixels"),
    ],
)
def test_ambiguous_files_are_refused_by_name(save, slide, name, content, message):
    with pytest.raises(EndingError, match=f"{name}.*{message}"):
        read_annotations([save(name, content)], slide)


def test_a_small_file_that_unpacks_past_the_limit_is_refused(save, slide, monkeypatch):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 10**6)
    with pytest.raises(EndingError, match="over the limit"):
        read_annotations([save("a.geojson.gz", gzip.compress(b" " * 10**7))], slide)


def test_an_oversized_mask_is_refused_from_its_header(save, slide, tmp_path):
    Image.new("1", (14_000, 14_000)).save(tmp_path / "a.b.png")
    tifffile.imwrite(tmp_path / "a.b.tif", shape=(20_000, 20_000), dtype=np.uint8)
    for name in ("a.b.png", "a.b.tif"):
        with pytest.raises(EndingError, match=f"{name}.*pixels"):
            read_annotations([tmp_path / name], slide)


def test_qupaths_tables_use_the_files_own_scale_and_scanned_area(save, slide):
    scanned = replace(slide, calibration=Calibration(0.25, 0.2, ""), scanned_origin=(100, 10))
    measured = save("a.txt", "Class\tCentroid X µm\tCentroid Y µm\na\t10\t10\n")
    assert points(measured, scanned) == [(140, 60, "a")]
    counted = save("a.tsv", "x\ty\tclass\tname\tcolor\n1\t2\ta\t\t-1\n")
    assert points(counted, scanned) == [(101, 12, "a")]


@given(
    values=st.lists(st.integers(0, 65535), min_size=2, max_size=2, unique=True),
    cells=st.sets(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1, max_size=20),
    side=st.sampled_from([1, 5, 13]),
)
def test_a_mask_gives_the_same_nuclei_on_any_ground(values, cells, side):
    mask = np.full((130, 130), values[0], np.uint16)
    for row, column in cells:
        mask[16 * row + 1 :, 16 * column + 1 :][:side, :side] = values[1]
    centres = {(round(m.y, 2), round(m.x, 2)) for m in nuclei_of_mask(mask, "a", 0.5).marks}
    assert centres == {
        (16 * row + 1 + side / 2, 16 * column + 1 + side / 2) for row, column in cells
    }


def test_masks_in_colour_are_read_and_those_of_other_things_refused(save, slide, patch):
    mask = np.full((*patch.shape[:2], 3), 255, np.uint8)
    mask[10:20, 30:40] = (255, 0, 0)
    assert points(save("a.b.png", mask), slide) == [(35, 15, "b")]
    classes, tissue = np.zeros((2, *patch.shape[:2]), np.uint8)
    for index in range(10):
        classes[10:20, 20 * index : 20 * index + 10] = 1 + index % 2
    tissue[50:200, 50:200] = 1
    for picture, message in ((classes, "classes"), (tissue, "no nuclei"), (patch, "shades")):
        with pytest.raises(EndingError, match=message):
            read_annotations([save("a.b.png", picture)], slide)


def test_merged_outlines_are_nuclei_but_ignored_ones_and_large_boxes_are_not(save, slide):
    merged = shapely.box(0, 0, 10, 10) | shapely.box(200, 200, 210, 210)
    ignored, hot_spot = shapely.box(5, 5, 9, 9), shapely.box(0, 0, 80, 80)
    path = save(
        "a.json",
        [annotation(merged, "a"), annotation(ignored, "Ignore*"), annotation(hot_spot, "b")],
    )
    assert sorted(points(path, slide)) == [(5, 5, "a"), (205, 205, "a")]


@pytest.mark.parametrize("name", ["a.geojson", "a.geojson.gz", "a.zip"])
def test_every_outline_of_a_region_file_is_a_region(save, slide, name):
    small, large = shapely.box(0, 0, 40, 40), shapely.box(0, 0, 200, 200)
    features = [annotation(small, "Hot spot"), annotation(large, "Region*")]
    features.append(annotation(small, "Ignore*", name="fold"))
    data = json.dumps(features).encode()
    packed = {".gz": gzip.compress(data), ".zip": zipped({"a.geojson": data})}
    path = save(name, packed.get(name[name.rindex(".") :], data))
    regions = [(region.name, region.is_excluded) for region in read_regions([path], slide)]
    assert regions == [("Hot spot", False), ("Region", False), ("fold*", True)]


def test_a_region_off_the_image_is_refused(save, slide):
    with pytest.raises(EndingError, match='"far" lies outside'):
        read_regions([save("a.json", annotation(shapely.box(900, 0, 990, 90), "far"))], slide)


def test_no_file_of_a_folder_is_passed_over_in_silence(save, tmp_path, caplog):
    images = [tmp_path / "images" / name for name in ("a.tif", "b.tif")]
    read = [save(name, "") for name in ("A.geojson.gz", "a.first rater.csv", "a.tif.xml")]
    for name in ("a.roi", "b_2.csv", "a.counts.csv", "~$a.xlsx"):
        save(name, "")
    assert label_files_for(images, tmp_path) == [read, []]
    assert "a.roi, b_2.csv." in caplog.text
    for name in ("b.ndpa", "b.png", "b_regions.geojson", "b (1).csv", "b.tumour.jpg"):
        path = save(name, "")
        with pytest.raises(EndingError, match=r"meant for b\.tif") as refusal:
            label_files_for(images, tmp_path)
        assert name in str(refusal.value)
        path.unlink()


_SOUND = {
    "a.csv": "Title\nx;y;class\n10,5;20;a\n",
    "a.json": json.dumps([annotation(shapely.box(1, 1, 9, 9), "a", measurements={"m": 1})]),
    "a.xml": '<Annotations><Annotation Name="a"><Region Type="2"><Vertex X="1" Y="1"/>'
    '<Vertex X="9" Y="9"/></Region></Annotation></Annotations>',
}


@pytest.mark.parametrize("name", _SOUND)
@given(
    st.floats(0, 1), st.integers(0, 6), st.sampled_from(["", "1e999", "null", '"', "[", "\0", "-"])
)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(
    slide, tmp_path_factory, name, place, length, damage
):
    start, path = int(place * len(_SOUND[name])), tmp_path_factory.mktemp("damaged") / name
    path.write_text(_SOUND[name][:start] + damage + _SOUND[name][start + length :])
    try:
        marks = read_annotations([path], slide).marks
    except EndingError as error:
        assert name in str(error)
    else:
        assert all(0 <= mark.x <= slide.size[0] and 0 <= mark.y <= slide.size[1] for mark in marks)


@pytest.mark.parametrize(
    "pair",
    [
        *(
            "epithelal/epithelial",
            "Epithelium/epithelial",
            "stormal/stromal",
            "tumour/tumor",
            "a./a",
        ),
        *(
            "T cells/T cell",
            "plasma_cell/plasma cell",
            "activé/active",
            "inflamatory: x/inflammatory",
        ),
        *("immune: neutrophl/immune: neutrophil",),
    ],
)
def test_a_misspelt_class_is_caught(pair):
    name, known = pair.split("/")
    assert look_alike(name, ["other", known]) == known
    with pytest.raises(EndingError, match="looks like"):
        check_spelling([known, known, name], [])


def test_a_subtype_without_its_parent_is_caught():
    assert look_alike("Neutrophil", ["immune", "immune: neutrophil"]) == "immune: neutrophil"


@pytest.mark.parametrize(
    "pair",
    [
        *("CD4/CD8", "type 1/type 2", "T cell/B cell", "CD4+/CD4-", "grade II/grade III", "M1/M2"),
        *("osteoblast/osteoclast", "atypical mitosis/typical mitosis", "epithelioid/epithelial"),
        *("endothelial/epithelial", "microglia/macroglia", "a: other/b: other", "Tumor/tumor"),
        *("stromal: muscle/stromal", "CD4+ CD8-/CD4- CD8+", "monocyte/myocyte", "腫瘍/腫脹"),
        *("intratumoral/extratumoral", "mesothelial/epithelial", "benign/non-benign"),
    ],
)
def test_classes_that_differ_are_let_through(pair):
    check_spelling(pair.split("/"), [])
    assert look_alike(pair.split("/")[0], pair.split("/")[1:]) is None
