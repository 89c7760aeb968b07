import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_ending.core.nuclei.matching import Outlines, nucleus_at, nucleus_clicked, pair_up


def discs(*circles):
    table = np.array(circles, float)
    return Outlines(table[:, :2], np.repeat(table[:, 2:], 32, 1))


def test_a_click_may_miss_by_a_micrometre_and_a_centre_may_not():
    points, nuclei = np.array([(15.0, 10), (17.5, 10), (18.5, 10)]), discs((10, 10, 6))
    assert nucleus_clicked(points, nuclei, mpp=0.5).tolist() == [0, 0, -1]
    assert nucleus_at(points, nuclei).tolist() == [0, -1, -1]


def test_a_nucleus_inside_a_whole_cell_is_still_itself():
    nuclei = discs((50, 50, 30), (58, 50, 5))
    assert nucleus_at(nuclei.xy, nuclei).tolist() == [0, 1]


@given(st.integers(0, 1000))
def test_nuclei_pair_with_their_shuffled_and_nudged_selves(patch_nuclei, seed):
    random = np.random.default_rng(seed)
    order = random.permutation(len(patch_nuclei))[:150]
    nudge = random.uniform(-0.5, 0.5, (len(order), 2))
    other = Outlines(patch_nuclei.xy[order] + nudge, patch_nuclei.radii[order])
    in_all, in_other = pair_up(patch_nuclei, other)
    assert len(in_other) == len(order)
    assert np.array_equal(order[in_other], in_all)
