"""Densities are over tissue, and regions decide what is counted."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from napari_ending.core.exchange.result_files import COUNTS, TABLE, result_paths, write_result_files
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.tiling import Grid, Tile
from napari_ending.core.images.tissue import TissueMap
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.pieces import read_piece
from napari_ending.core.inference.prediction import stream_nuclei, tissue_so_far
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.regions import Region
from tests.helpers import read_csv

GLASS = (243, 243, 243)
MM2_PER_PX = 0.0005**2


def tissue_of(pixels):
    grid = Grid(open_slide(pixels, 0.5), 0.5)
    pieces = {tile: read_piece(grid, tile) for tile in grid.tiles()}
    return TissueMap(grid, {t: p.surface for t, p in pieces.items()})


@pytest.fixture(scope="module")
def whole(patch):
    return tissue_of(patch)


@pytest.mark.parametrize("beside", [GLASS, (238, 230, 240), (240, 226, 195)])
def test_glass_of_any_tint_is_no_tissue(patch, beside):
    pixels = np.full((600, 1300, 3), beside, np.uint8)
    pixels[107 : 107 + 256, 901 : 901 + 320] = patch
    assert tissue_of(pixels).area_mm2() == pytest.approx(256 * 320 * MM2_PER_PX, rel=0.03)


@pytest.mark.parametrize(("width_um", "is_tissue"), [(60, True), (120, True), (260, False)])
def test_a_small_lumen_is_tissue_even_across_a_seam(patch, width_um, is_tissue):
    pixels = cv2.circle(np.tile(patch, (3, 5, 1)), (1024, 384), width_um, GLASS, -1)
    lumen = shapely.Point(1024, 384).buffer(width_um)
    share = tissue_of(pixels).area_mm2(lumen) / (lumen.area * MM2_PER_PX)
    assert share == pytest.approx(float(is_tissue), abs=0.15)


@given(st.floats(-50, 370), st.floats(-50, 300), st.floats(1, 200))
def test_a_shape_and_the_rest_add_up_to_the_whole(whole, x, y, radius):
    disc = shapely.Point(x, y).buffer(radius)
    rest = shapely.box(-9, -9, 999, 999).difference(disc)
    assert whole.area_mm2(disc) + whole.area_mm2(rest) == pytest.approx(whole.area_mm2())
    assert whole.share.sum() * whole.cell_px**2 * MM2_PER_PX == pytest.approx(whole.area_mm2())


def test_excluded_regions_are_cut_out_of_counts_and_area(model, patch, patch_nuclei, tmp_path):
    cached_slide, (x, y) = CachedSlide(open_slide(patch, 0.5)), patch_nuclei.xy.T
    ignored = Region("Ignore*", shapely.box(0, 0, 320, 100))
    left, middle = (Region(n, shapely.box(a, 0, a + 150, 256)) for n, a in [("=a", 0), ("b,", 99)])
    paths = result_paths(tmp_path, "a", cached_slide.slide)
    with detecting(model.network, "cpu") as detector:
        (rest,) = stream_nuclei(detector, model, cached_slide, regions=[ignored]).finished().tallies
        stream = stream_nuclei(detector, model, cached_slide, regions=[left, ignored, middle])
        write_result_files(stream, paths)

    assert rest.counts == patch_nuclei[y > 100].counts
    assert rest.area_mm2 == pytest.approx(320 * 156 * MM2_PER_PX, rel=0.01)
    areas = {row["region"]: float(row["area_mm2"]) for row in read_csv(paths[COUNTS])}
    widths = {"": 249, "'=a": 150, "b,": 150}
    assert areas == pytest.approx({n: w * 156 * MM2_PER_PX for n, w in widths.items()}, rel=0.01)
    assert stream.tallies[1].counts == patch_nuclei[(y > 100) & (x <= 150)].counts
    for row in read_csv(paths[TABLE]):
        x = float(row["x"])
        assert row["region"] == ("'=a" if x < 99 else "'=a; b," if x <= 150 else "b,")


def test_a_partly_read_slide_has_the_tissue_of_its_read_tiles(model, patch):
    cached_slide = CachedSlide(open_slide(np.tile(patch[:64], (1, 4, 1)), 0.5))
    with detecting(model.network, "cpu") as detector:
        assert tissue_so_far(detector, cached_slide).area_mm2() == 0
        list(detector.detect(cached_slide, [Tile(0, 1)]))
        tissue = tissue_so_far(detector, cached_slide)
    assert tissue.area_mm2() == pytest.approx(256 * 64 * MM2_PER_PX, rel=0.05)
    assert not tissue.share[:, :32].any()


def test_a_stream_of_some_tiles_has_only_their_nuclei_labels_and_tissue(model, patch):
    cached_slide = CachedSlide(open_slide(np.tile(patch[:64], (1, 4, 1)), 0.5))
    labels = [Label(30, 30, "stromal"), Label(1100, 30, "stromal")]
    with detecting(model.network, "cpu") as detector:
        stream = stream_nuclei(
            detector, model, cached_slide, labels=labels, tiles=[Tile(0, 1)], redraw=False
        )
        parts = list(stream.with_candidates())
        assert detector.cached_tiles(cached_slide) == [Tile(0, 1)]
    assert [nuclei.labelled.sum() for nuclei, _ in parts] == [1, 0]
    for nuclei, found in parts:
        assert np.array_equal(nuclei.xy, found.xy)
        assert nuclei.xy[:, 0].min() > 1015
    assert stream.tallies[0].area_mm2 == pytest.approx(256 * 64 * MM2_PER_PX, rel=0.05)


def test_debris_round_a_fragment_adds_no_area(patch):
    pixels = np.full((700, 760, 3), GLASS, np.uint8)
    pixels[222 : 222 + 256, 220 : 220 + 320] = patch
    clean = tissue_of(pixels).area_mm2()
    for x, y in np.random.default_rng(0).integers(10, 690, (40, 2)).tolist():
        cv2.circle(pixels, (x, y), 4, (200, 140, 190), -1)
    assert tissue_of(pixels).area_mm2() == pytest.approx(clean, rel=0.05)
