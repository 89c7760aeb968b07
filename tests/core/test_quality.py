"""Verdicts on images, and the blur, ink, dust and damage that are left out of them."""

import cv2
import numpy as np
import pytest
import skimage.data
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import napari_ending as ending
from napari_ending.core.images import samples
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.tiling import Grid
from napari_ending.core.images.tissue import TissueMap
from napari_ending.core.images.verdict import Grade, UnusableImage
from napari_ending.core.inference.pieces import read_piece
from tests.cli.test_commands import run
from tests.helpers import agreement, read_csv, write_pyramid

GLASS = (243, 243, 243)


def tissue_of(image, mpp=0.5, network_mpp=0.5):
    grid = Grid(open_slide(image, mpp), network_mpp)
    return TissueMap(grid, {tile: read_piece(grid, tile).surface for tile in grid.tiles()})


def blurred(rgb):
    return cv2.GaussianBlur(rgb, (0, 0), 4)


def predict(model, image, **options):
    return ending.predict(model, image, mpp=0.5, device="cpu", **options)


@pytest.mark.parametrize("network_mpp", [0.3, 0.5])
@pytest.mark.parametrize("path", [samples.NEST, samples.STROMA])
def test_the_samples_are_fine_for_any_network(path, network_mpp):
    verdict = tissue_of(path, network_mpp=network_mpp).verdict
    assert verdict.quality == "ok" and sum(verdict.left_out.values()) < 0.01


@pytest.mark.parametrize(
    ("spoil", "mpp", "reason"),
    [
        (blurred, 0.5, "out of focus"),
        (lambda rgb: rgb[..., ::-1], 0.5, "channels are swapped"),
        (lambda rgb: rgb[..., [1, 0, 2]], 0.5, "not H&E"),
        (lambda rgb: (255 - rgb[..., :1]) // np.uint8([255, 4, 1]), 0.5, "not H&E"),
        (lambda rgb: (100 - rgb[..., 1:2].clip(0, 99)) // np.uint8([20, 20, 1]), 0.5, "not H&E"),
        (lambda _: skimage.data.immunohistochemistry(), 0.5, "not H&E"),
        (np.copy, 0.25, "half the size that 0.25 µm/px implies; try 0.5"),
        (np.copy, 1.0, "twice the size that 1 µm/px implies; try 0.5"),
        (np.copy, 0.051, "an eighth of the size"),
    ],
)
def test_a_spoilt_image_is_unusable_with_its_reason(nest, spoil, mpp, reason):
    verdict = tissue_of(spoil(nest), mpp).verdict
    assert verdict.is_unusable and reason in verdict.reason


@given(st.integers(0, 600), st.integers(0, 600), st.integers(1, 150), st.integers(1, 150))
def test_no_small_piece_of_good_tissue_is_unusable(nest, x, y, width, height):
    assert not tissue_of(nest[y : y + height, x : x + width]).verdict.is_unusable


@pytest.mark.parametrize(
    "ink", [None, (0.15, 0.6, 0.35), (0.1, 0.3, 0.8), (0.1, 0.13, 0.11), (0.9, 0.2, 0.25)]
)
def test_a_stripe_of_blur_or_ink_is_in_neither_counts_nor_area(model, nest, ink):
    clean = nest[420:612, :640]
    pixels = clean.copy()
    pixels[:, 224:416] = blurred(clean)[:, 224:416] if ink is None else clean[:, 224:416] * ink
    nuclei, tissue = predict(model, pixels), tissue_of(pixels)

    ((cause, share),) = nuclei.verdict.left_out.items()
    assert ("ink" in cause) == bool(ink) and share == pytest.approx(0.3, abs=0.04)
    assert tissue.area_mm2() == pytest.approx((1 - share) * tissue_of(clean).area_mm2(), rel=0.03)
    assert not (abs(nuclei.xy[:, 0] - 320) < 90).any() and len(nuclei) > 100


def test_lone_lymphocytes_on_glass_are_counted_and_dust_is_not(model, patch, clicks):
    pixels, chance = np.full((600, 600, 3), GLASS, np.uint8), np.random.default_rng(0)
    rows, columns = np.ogrid[-9:10, -9:10]
    disc = np.hypot(rows, columns) < 7
    inner = [(int(x), int(y)) for x, y, _ in clicks if 10 < x < 300 and 10 < y < 240]
    for (x, y), left in zip(inner, (60, 200, 340, 480), strict=False):
        pixels[40:59, left : left + 19][disc] = patch[y - 9 : y + 10, x - 9 : x + 10][disc]
    assert len(predict(model, pixels)) == 4

    for x, y, radius, grey in chance.integers(
        (9, 120, 2, 20), (590, 590, 8, 150), (60, 4)
    ).tolist():
        cv2.circle(pixels, (x, y), radius, (grey + 12, grey + 4, grey), -1, cv2.LINE_AA)
    nuclei = predict(model, pixels)
    assert len(nuclei) == 4 and not nuclei.verdict.is_unusable


def test_the_round_field_of_an_eyepiece_is_counted(model, patch):
    y, x = np.mgrid[:456, :520]
    field = np.hypot(x - 260, y - 228)[..., None] < 128
    photo = np.where(field, np.pad(patch, ((100, 100), (100, 100), (0, 0))), 6)
    nuclei = predict(model, photo)
    expected = len(predict(model, np.where(field, photo, 243)))
    assert nuclei.verdict.quality == "ok" and len(nuclei) == pytest.approx(expected, rel=0.1)
    assert tissue_of(photo).area_mm2() == pytest.approx(np.pi * 0.064**2, rel=0.07)


def test_a_damaged_tile_costs_only_its_own_place(model, nest, tmp_path):
    path = write_pyramid(tmp_path / "slide.ome.tif", nest[:256, :750])
    sound = predict(model, path)
    with tifffile.TiffFile(path) as tiff:
        offsets = [tiff.pages[0].dataoffsets[2], tiff.series[0].levels[1].pages[0].dataoffsets[0]]
    with path.open("r+b") as file:
        for offset in offsets:
            file.seek(offset)
            file.write(bytes(400))

    nuclei = predict(model, path)
    assert nuclei.verdict.grade == Grade.DOUBTFUL and "damaged" in nuclei.verdict.reason
    assert nuclei.verdict.left_out == {"damaged": pytest.approx(0.37, abs=0.06)}
    assert nuclei.xy[:, 0].max() < 512
    assert agreement(*(found[found.xy[:, 0] < 400] for found in (nuclei, sound))) > 0.9


def test_an_unusable_image_is_counted_only_for_a_user_who_insists(model, tile, patch, tmp_path):
    with pytest.raises(UnusableImage, match="out of focus"):
        predict(model, blurred(patch))
    insisted = predict(model, blurred(patch), include_unusable=True)
    assert len(insisted) > 10 and insisted.verdict.is_unusable

    Image.fromarray(blurred(patch)).save(tile.with_name("soft.png"))
    out = tmp_path / "out"

    def soft_rows(*words, status):
        said = run("predict", tile.parent, "-o", out, "--mpp", 0.5, *words, status=status)
        rows = read_csv(out / "cohort.csv")
        assert "out of focus" in said
        assert {(r["image"], r["quality"]) for r in rows} == {
            ("tile", "ok"),
            ("soft", "out of focus"),
        }
        assert (out / "soft.nuclei.csv").exists() == (status == 0)
        return [row for row in rows if row["image"] == "soft"]

    for _ in range(2):
        assert [row["count"] for row in soft_rows(status=1)] == [""]
        counted = soft_rows("--include-unusable", status=0)
        assert sum(int(row["count"]) for row in counted) == len(insisted)
        assert float(counted[0]["area_mm2"]) == pytest.approx(0.02, rel=0.05)


def test_a_wrong_pixel_size_does_not_cost_the_right_result(tile, tmp_path):
    run("predict", tile, "-o", tmp_path / "out", "--mpp", 0.5)
    right = read_csv(tmp_path / "out" / "cohort.csv")
    said = run("predict", tile, "-o", tmp_path / "out", "--force-mpp", 1, status=1)
    assert "try 0.5" in said and "were kept" in said
    assert read_csv(tmp_path / "out" / "cohort.csv") == right


@pytest.mark.parametrize("ink", [(0.9, 0.2, 0.25), (0.95, 0.4, 0.45)])
def test_red_ink_on_glass_is_no_tissue_but_a_small_pool_of_blood_is(patch, ink):
    clean = np.pad(patch, ((0, 0), (0, 450), (0, 0)), constant_values=GLASS[0])
    marked = clean.copy()
    marked[:, 500:700] = clean[:, 500:700] * ink
    marked[80:200, 80:200] = np.multiply(GLASS, ink)
    assert tissue_of(marked).area_mm2() == pytest.approx(tissue_of(clean).area_mm2(), rel=0.01)


def test_a_white_cell_in_a_lake_of_blood_is_not_left_out():
    lake = np.full((320, 320, 3), (235, 80, 100), np.uint8)
    cv2.circle(lake, (176, 176), 7, (90, 50, 130), -1)
    assert not tissue_of(lake).left_out[5, 5]
