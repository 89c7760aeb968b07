from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ending import EndingError
from napari_ending.core.counting.case_files import write_case_files
from napari_ending.core.counting.case_sheet import match_images, read_case_sheet
from napari_ending.core.counting.cases import Case, CaseImage, count_by_case
from napari_ending.core.counting.density import density_of
from napari_ending.core.images.verdict import Grade, Verdict
from napari_ending.core.nuclei.tallies import Tally
from tests.helpers import read_csv

IMAGES = {1: Path("/x/007.png"), 2: Path("/x/a/tile.ome.tif"), 3: Path("/x/b/tile.ome.tif")}


@pytest.fixture
def sheet(tmp_path):
    def sheet(text, encoding="utf-8"):
        (tmp_path / "cases.csv").write_text(text, encoding)
        return match_images(read_case_sheet(tmp_path / "cases.csv"), IMAGES)

    return sheet


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("image,case,group\n007.png,Zoë,A\na/tile.ome.tif,Zoë,A\nb/tile,P2,\n", "utf-8"),
        (
            "Study\n\nGroup;Patient ID;File name\nA;Zoë;7\n;ZOË ;C:\\s\\a\\TILE\n;P2;b/tile\n",
            "cp1252",
        ),
        (
            "image\tslide\tcase\tgroup\n7\t1\tZoë\tA\na/tile\t2\tzoë\u200b\ta\nb/tile\t3\tP2\t\n",
            "utf-16",
        ),
    ],
)
def test_a_sheet_as_people_save_it(sheet, text, encoding):
    matched = sheet(text, encoding)
    assert matched.cases == {1: Case("Zoë", "A"), 2: Case("Zoë", "A"), 3: Case("P2")}
    assert not matched.lacking + matched.spare


def test_a_lacking_or_misspelt_image_is_named(sheet):
    matched = sheet("image,case\n007,1\na/tile,1\nb/tiles.tif,2\n")
    assert 'tile.ome.tif (line 4 has "b/tiles.tif")' in matched.lacking
    assert "b/tiles.tif" in matched.spare


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,sex\n007,f", 'needs the columns "image" and "case"'),
        ("image,case\n007,1\na/tile,", 'line 3 has nothing under "case"'),
        ("image,case\ntile,1", "Give more of its path"),
        ("image,case\n007,1\n7,2", "in two cases"),
        ("image,case,group\n007,1,A\na/tile,1,B", 'line 2 puts it in "A"'),
    ],
)
def test_an_ambiguous_sheet_is_refused(sheet, text, cause):
    with pytest.raises(EndingError, match=cause):
        sheet(text)


def test_a_case_pools_its_images_and_names_stay_text(tmp_path):
    case, lost = Case("=1+1", "<b>$x^$</b>"), Case("lost", "B")
    blurred = Verdict(grade=Grade.UNUSABLE, reason="out of focus")
    images = [
        CaseImage(1, case, Tally(area_mm2=1, counts={"a": 10, "a: b": 5, "c": 5})),
        CaseImage(2, case, Tally(area_mm2=3, counts={"a": 0, "a: b": 5, "c": 75})),
        CaseImage(3, lost, None, blurred),
    ]
    table = write_case_files(tmp_path, {"a": count_by_case(images, "a")}, "m1", ["a"])
    pooled, empty = read_csv(table)
    wanted = {"case": "'=1+1", "count": "10", "per_mm2": "2.5", "total": "20", "all_nuclei": "100"}
    assert wanted.items() <= pooled.items()
    assert (empty["count"], empty["note"]) == ("", "1 image left out: out of focus")
    assert case.group in ElementTree.parse(tmp_path / "cases.svg").getroot().itertext()
    assert (tmp_path / "cases.png").read_bytes().startswith(b"\x89PNG")


@given(st.integers(0, 999))
def test_the_densest_square_millimetre_holds_the_cluster(seed):
    random = np.random.default_rng(seed)
    centre = random.uniform(1000, 7000, 2)
    xy = np.vstack(
        [random.uniform(0, 8000, (800, 2)), centre + random.uniform(-700, 700, (300, 2))]
    )
    density = density_of(xy, np.ones((80, 80), np.float32), mpp=0.5)
    (left, top, right, bottom), count, area = density.hotspot
    assert count == ((xy >= (left, top)) & (xy < (right, bottom))).all(1).sum() >= 300
    assert (right - left, area) == pytest.approx((2000, 1))
    assert np.mean(density.per_mm2) == pytest.approx(1100 / 16, rel=0.1)
