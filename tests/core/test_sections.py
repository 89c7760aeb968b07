"""Files that hold several pictures."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import napari_ending as ending
from napari_ending.core.batch import predict_batch
from napari_ending.core.images.formats import tiff_levels
from napari_ending.core.images.mosaic import side_by_side
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.slide import slide_from_arrays
from tests.image_files import shrunk, write_ome_series, write_tiff_series, write_zarr_series

WRITERS = {"a.ome.tif": write_ome_series, "a.tif": write_tiff_series, "a.zarr": write_zarr_series}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    def save(*pictures):
        WRITERS[request.param](tmp_path / request.param, pictures)
        return open_slide(tmp_path / request.param)

    return save


@pytest.fixture
def other(nest):
    return nest[:200, 400:700]


def pixels_of(slide):
    boxes = [box for _, box in slide.sections]
    return [slide.read(box, 1) for box in boxes] or [slide.levels[0][:]]


def assert_holds(slide, *expected):
    for found, pixels in zip(pixels_of(slide), expected, strict=True):
        assert np.array_equal(found, pixels)


def test_every_section_is_read_and_no_other_picture(saved, patch, other, nest, caplog):
    slide = saved(
        (nest[:400, :400], 0.5, "case.vsi - macro image"),
        (patch, 0.5, "labelled macro metastasis.czi #1"),
        (shrunk(patch, 2), 1.0, ""),
        (other, 0.5, ""),
        (nest[:300, :250], None, "Label"),
    )
    assert_holds(slide, patch, other)
    assert [name for name, _ in slide.sections] == ["section 1", "section 2"]
    assert slide.mpp == 0.5 and not caplog.text


@pytest.mark.parametrize("mpp", [None, 1.7, 4.0])
def test_an_unnamed_overview_is_left_out_and_reported(saved, mpp, patch, nest, caplog):
    assert_holds(saved((nest, mpp, ""), (patch, 0.5, "")), patch)
    assert "picture 1 (750 x 750)" in caplog.text


def test_without_pixel_sizes_only_small_and_grey_pictures_are_left_out(saved, patch, other, caplog):
    pictures = [patch, other[:50, :50], other, patch[..., 1]]
    assert_holds(saved(*[(pixels, None, "") for pixels in pictures]), patch, other)
    assert "picture 2" in caplog.text and "picture 4" in caplog.text


def test_a_section_of_half_the_size_is_no_pyramid_level(saved, patch, other):
    half = other[: patch.shape[0] // 2, : patch.shape[1] // 2]
    assert_holds(saved((patch, 0.5, ""), (half, 0.5, "")), patch, half)


def test_a_file_of_labels_alone_is_refused(saved, patch, other):
    with pytest.raises(ending.EndingError, match="None of the 2 pictures in a"):
        saved((patch, None, "label"), (other, None, "overview"))


def test_the_picture_that_stored_labels_refer_to_stays_at_the_origin(patch, other, tmp_path):
    for name, write in WRITERS.items():
        write(tmp_path / name, [(other, 0.5, ""), (patch, 0.5, "")])
        slide = open_slide(tmp_path / name)
        assert_holds(slide, *([other, patch] if name == "a.zarr" else [patch, other]))
        assert [box[:2] for _, box in slide.sections] == [(0, 0), (2048, 0)]


def test_sections_at_two_pixel_sizes_are_counted_apart(model, patch, patch_nuclei, tmp_path):
    finer = patch.repeat(2, 0).repeat(2, 1)
    write_ome_series(path := tmp_path / "a.ome.tif", [(finer, 0.25, ""), (patch[::-1], 0.5, "")])
    ((_, summary),) = predict_batch(model, [path], tmp_path / "out")
    whole, *sections = (sum(tally.counts.values()) for tally in summary.tallies)
    assert [tally.region for tally in summary.tallies[1:]] == ["section 1", "section 2"]
    assert sum(sections) == whole and sections == pytest.approx([len(patch_nuclei)] * 2, rel=0.1)
    assert summary.tallies[2].area_mm2 == pytest.approx(summary.tallies[1].area_mm2, rel=0.05)


def test_each_section_of_a_large_file_keeps_its_pyramid(patch, other, tmp_path, monkeypatch):
    monkeypatch.setattr(tiff_levels, "_READ_WHOLE_PX", 0)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif", ome=True) as tiff:
        for pixels in (patch, other):
            tiff.write(pixels, subifds=1, tile=(64, 64))
            tiff.write(shrunk(pixels, 4), subfiletype=1, tile=(64, 64))
    _, coarse = open_slide(tmp_path / "a.ome.tif").levels
    assert np.array_equal(coarse[:50, 512:], shrunk(other, 4))


SIDES = st.integers(1, 1100)
SLICES = st.builds(slice, st.integers(0, 5000), st.integers(0, 5000), st.integers(5, 9))


@given(st.lists(st.tuples(SIDES, SIDES), min_size=2, max_size=4), SLICES, SLICES)
def test_any_block_of_a_mosaic_shows_each_section_in_its_own_place(shapes, rows, columns):
    arrays = [np.broadcast_to(np.uint8([n, 90, 200]), (*s, 3)) for n, s in enumerate(shapes, 100)]
    mosaic = side_by_side(
        {str(n): slide_from_arrays([a], "YXC", "a") for n, a in enumerate(arrays)}
    )
    expected = np.full(mosaic.size[::-1], 255, np.uint8)
    for red, (_, box) in enumerate(mosaic.sections, 100):
        near = box.grown(1024).within(*mosaic.size)
        assert expected[near.top : near.bottom, near.left : near.right].min() == 255
        expected[box.top : box.bottom, box.left : box.right] = red
    assert np.array_equal(mosaic.levels[0][rows, columns, 0], expected[rows, columns])
