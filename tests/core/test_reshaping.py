import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import napari_ending as ending
from napari_ending.core.exchange.class_masks import annotations_in
from napari_ending.core.nuclei import outlines, reshaping

DISC = shapely.Point(20, 20).buffer(10)


@given(st.floats(0, np.pi), st.floats(-6, 6))
def test_a_split_loses_nothing_and_a_merge_undoes_it(angle, shift):
    along = np.array([np.cos(angle), np.sin(angle)])
    middle = 20 + shift * along[::-1] * (1, -1)
    pieces = reshaping.split(DISC, np.array([middle - 15 * along, middle + 15 * along]), 0.5)
    assert len(pieces) == 2 and sum(p.area for p in pieces) > 0.98 * DISC.area
    assert reshaping.merged(pieces, 0.5).area == pytest.approx(DISC.area, rel=0.01)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), min_size=1, max_size=12))
def test_any_scribble_gives_one_valid_outline_or_advice(points):
    try:
        shape = reshaping.enclosed(np.array(points, float), 0.5)
    except ending.EndingError as error:
        assert "all the way round" in str(error)
    else:
        assert shape.is_valid and shape.contains(shapely.Point(reshaping.centre_of(shape)))


def test_an_outline_as_wide_as_a_region_is_refused():
    with pytest.raises(ending.EndingError, match="60 µm"):
        reshaping.enclosed(shapely.get_coordinates(DISC), mpp=4)


@given(st.integers(0, 1000))
def test_a_mask_s_outlines_paint_the_mask_again(seed):
    random, mask = np.random.default_rng(seed), np.zeros((30, 30), np.int32)
    for value in (1, 2):
        (top, left), (height, width) = (
            random.integers(0, 5, 2) + 15 * value - 15,
            random.integers(1, 10, 2),
        )
        mask[top : top + height, left : left + width] = value
    again = np.zeros_like(mask)
    for value, mark in enumerate(annotations_in(mask, "cell").marks, 1):
        outlines.paint_shape(again, mark.outline, value)
    assert np.array_equal(again, mask)


def test_rays_follow_a_polygon():
    box = shapely.box(0, 0, 20, 10)
    rays = outlines.rays_of(box, (10, 5))
    assert outlines.areas(rays[None])[0] == pytest.approx(box.area, rel=0.03)
