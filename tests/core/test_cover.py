import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import napari_ending as ending
from napari_ending.core.inference.cover import cover
from tests.helpers import near_pairs


@given(st.integers(0, 999), st.integers(1, 32), st.integers(1, 32), st.floats(0, 1))
def test_each_cell_of_tissue_is_in_one_part_and_sees_its_neighbours(seed, rows, columns, share):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).random((rows, columns)), 2)
    is_tissue, owners = noise < np.quantile(noise, share), np.zeros((rows, columns), int)
    for own, window in cover(is_tissue):
        owners[own.top : own.bottom, own.left : own.right] += 1
        y, x = np.nonzero(is_tissue)
        left, top, right, bottom = own.grown(2)
        near = (x >= left) & (x < right) & (y >= top) & (y < bottom)
        assert all((x[near] > window.left) & (x[near] < window.right - 1))
        assert all((y[near] > window.top) & (y[near] < window.bottom - 1))
    assert owners.max() <= 1 and (owners[is_tissue] == 1).all()


def test_fragments_on_glass_have_the_nuclei_that_they_have_alone(model, patch, patch_nuclei):
    pixels = np.full((700, 800, 3), 243, np.uint8)
    pixels[32:288, 32:352] = pixels[416:672, 464:784] = patch
    found = ending.predict(model, pixels, mpp=0.5)
    for is_lower, corner in enumerate([(32, 32), (464, 416)]):
        own = found[(found.xy[:, 1] > 350) == is_lower]
        same, _ = near_pairs(patch_nuclei.xy + corner, own.xy, 2)
        assert len(same) > 0.85 * max(len(own), len(patch_nuclei))
