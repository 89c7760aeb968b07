"""Each shortcut that prediction takes gives what the plain way does."""

import numpy as np
import pytest
import tifffile
import torch

from napari_ending.core.images.formats import tiff_levels
from napari_ending.core.images.formats.tiff_tiles import TiledPage
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.tiling import whiten_unscanned
from napari_ending.core.network import folding
from napari_ending.core.runtime.devices import CPU


def test_blocks_worked_in_bands_give_the_whole_result(model, patch, monkeypatch):
    monkeypatch.setattr(folding, "_BAND_VALUES", 3000)
    rgb = torch.tensor(patch[:112, :96]).permute(2, 0, 1)[None].float()
    fast = folding.folded(model.network, CPU)
    torch.testing.assert_close(fast(rgb), model.network(rgb), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("count", [0, 1, 40])
def test_the_folded_mask_head_redraws_as_the_plain_one(model, count):
    torch.manual_seed(count)
    rgb, radii = 255 * torch.rand(count, 3, 12, 32), 4 + 6 * torch.rand(count, 32)
    state = torch.get_rng_state()
    fast = folding.folded(model.network, CPU).mask_head
    assert torch.equal(state, torch.get_rng_state())
    expected = model.network.mask_head(rgb, radii)
    torch.testing.assert_close(fast(rgb, radii), expected, rtol=1e-4, atol=1e-4)


def test_any_slice_of_a_tiled_page_and_white_where_a_tile_is_missing(patch, tmp_path, monkeypatch):
    rgb, path = patch[:100, :150].copy(), tmp_path / "a.tif"
    tiles = [rgb[y : y + 32, x : x + 48] for y in range(0, 100, 32) for x in range(0, 150, 48)]
    tiles[5], rgb[32:64, 48:96] = None, 255
    layout = {"shape": rgb.shape, "dtype": rgb.dtype, "tile": (32, 48), "compression": "zlib"}
    tifffile.imwrite(path, iter(tiles), photometric="rgb", **layout)
    monkeypatch.setattr(tiff_levels, "_READ_WHOLE_PX", 0)
    level, rng = open_slide(path).levels[0], np.random.default_rng(0)
    assert isinstance(level.stored, TiledPage)
    for _ in range(100):
        key = tuple(slice(*rng.integers(0, 160, 2), rng.integers(1, 40)) for _ in "yx")
        assert np.array_equal(level[key], rgb[key])
    assert np.array_equal(level, rgb)


@pytest.mark.parametrize("corner", range(20, 29))
def test_the_smallest_unscanned_block_is_found_wherever_it_lies(corner):
    rgb = np.full((80, 80, 3), 200, np.uint8)
    rgb[corner : corner + 25, corner : corner + 25] = 0
    assert whiten_unscanned(rgb).min() == 200
