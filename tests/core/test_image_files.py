"""Image files as other programs write them: reordered, profiled, damaged, misnamed or lying."""

import itertools
import json
import struct
import tracemalloc
import zlib
from contextlib import suppress

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import napari_ending as ending
from napari_ending.core.images.formats import picture, tiff_levels, whole
from napari_ending.core.images.level import DamagedPixels
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.patched import Patched
from napari_ending.core.images.paths import find_images
from napari_ending.core.images.slide import slide_from_arrays
from napari_ending.core.runtime.threads import in_parallel
from tests.image_files import add_multiscales, planes, shrunk, write_dicom_slide

NAMES = np.array(["Red", "Green", "Blue", "mask"])
COLOURS = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)], np.uint8)


def ome_channels(path, pixels, **channels):
    metadata = {"axes": "CYX", "Channel": channels}
    tifffile.imwrite(path, planes(pixels), ome=True, photometric="minisblack", metadata=metadata)


def ome_colours(colours):
    return [int.from_bytes(bytes([*colour, 255]), signed=True) for colour in colours]


def imagej_channels(path, pixels, **metadata):
    tifffile.imwrite(path, planes(pixels), imagej=True, metadata={"axes": "CYX", **metadata})


def omero_channels(path, pixels, key, values):
    add_multiscales(group := zarr.open_group(path, mode="w", zarr_format=2), pixels)
    group.attrs["omero"] = {"channels": [{key: value} for value in values]}


DECLARATIONS = [
    lambda path, pixels, order: ome_channels(path, pixels, Name=NAMES[order].tolist()),
    lambda path, pixels, order: ome_channels(path, pixels, Color=ome_colours(COLOURS[order])),
    lambda path, pixels, order: ome_channels(
        path, pixels, Name=[n[0] for n in NAMES[order]], Color=ome_colours(COLOURS[: len(order)])
    ),
    lambda path, pixels, order: imagej_channels(path, pixels, Labels=NAMES[order].tolist()),
    lambda path, pixels, order: imagej_channels(
        path, pixels, LUTs=[np.outer(c // 255, range(256)).astype(np.uint8) for c in COLOURS[order]]
    ),
    lambda path, pixels, order: omero_channels(path, pixels, "label", NAMES[order].tolist()),
    lambda path, pixels, order: omero_channels(
        path, pixels, "color", [bytes(colour).hex() for colour in COLOURS[order]]
    ),
]


@pytest.mark.parametrize("write", DECLARATIONS)
@pytest.mark.parametrize("order", [[2, 1, 0], [1, 2, 0], [3, 2, 0, 1]])
def test_the_declared_order_of_channels_is_followed(write, order, patch, tmp_path):
    rgb = patch[:100, :100]
    write(tmp_path / "a", np.dstack([rgb, rgb[..., 1] < 100])[..., order], order)
    assert np.array_equal(open_slide(tmp_path / "a").levels[0], rgb)


@given(
    shape=st.tuples(st.integers(20, 90), st.integers(20, 90)),
    white=st.sampled_from([np.uint8(255), np.uint16(4095), np.uint16(65535), np.float32(1)]),
    layout=st.fixed_dictionaries(
        {
            "tile": st.sampled_from([None, (16, 32)]),
            "rowsperstrip": st.integers(1, 50),
            "compression": st.sampled_from([None, "zlib", "lzw", "zstd"]),
            "planarconfig": st.sampled_from(["contig", "separate"]),
            "byteorder": st.sampled_from("<>"),
            "bigtiff": st.booleans(),
            "ome": st.booleans(),
        }
    ),
    is_lazy=st.booleans(),
    rows=st.slices(20).filter(lambda part: (part.step or 1) > 0),
)
def test_any_layout_of_a_tiff_gives_its_pixels(
    patch, tmp_path_factory, shape, white, layout, is_lazy, rows
):
    rgb, path = patch[: shape[0], : shape[1]], tmp_path_factory.mktemp("tiff") / "a.tif"
    stored = (rgb * (float(white) / 255)).astype(white.dtype)
    stored = planes(stored) if layout["planarconfig"] == "separate" else stored
    tifffile.imwrite(path, stored, photometric="rgb", **layout)
    with pytest.MonkeyPatch.context() as patcher:
        patcher.setattr(tiff_levels, "_READ_WHOLE_PX", 0 if is_lazy else 10**6)
        assert np.array_equal(open_slide(path).levels[0][rows, 3:], rgb[rows, 3:])


def write_svs(path, rgb, **options):
    tifffile.imwrite(path, rgb, tile=(64, 64), description="Aperio", metadata=None, **options)


SMALL_FILES = {
    "a.png": lambda path, rgb: Image.fromarray(rgb).save(path),
    "a.jpg": lambda path, rgb: Image.fromarray(rgb).save(path),
    "a.tif": lambda path, rgb: tifffile.imwrite(path, rgb, tile=(16, 16), compression="zlib"),
    "a.ome.tif": lambda path, rgb: ome_channels(path, rgb, Name=NAMES[:3].tolist()),
    "a.svs": write_svs,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SMALL_FILES)
@given(changes=st.dictionaries(st.integers(-700, 400), st.integers(0, 255), min_size=1, max_size=4))
def test_a_file_with_any_bytes_changed_is_read_or_refused(patch, tmp_path_factory, name, changes):
    SMALL_FILES[name](path := tmp_path_factory.mktemp("changed") / name, patch[:48, :48])
    data = bytearray(path.read_bytes())
    for place, value in changes.items():
        data[place] = value
    path.write_bytes(data)
    try:
        corner = open_slide(path).levels[0][:48, :48]
    except ending.EndingError as error:
        assert name in str(error)
    else:
        assert corner.dtype == np.uint8 and corner.shape[2] == 3


def test_icc_profiles_are_never_applied(patch, tmp_path):
    profile = imagecodecs.cms_profile("adobergb")
    Image.fromarray(patch).save(tmp_path / "a.png", icc_profile=profile)
    Image.fromarray(patch).save(tmp_path / "a.webp", icc_profile=profile, lossless=True)
    tifffile.imwrite(tmp_path / "a.tif", patch, iccprofile=profile)
    write_svs(tmp_path / "a.svs", patch, iccprofile=profile)
    assert [np.array_equal(open_slide(p).levels[0], patch) for p in find_images([tmp_path])] == [
        True
    ] * 4


def spoil_first_tile(path):
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[0])
        file.write(bytes(100))


@pytest.mark.parametrize("name", ["a.svs", "a.tif", "a.zarr"])
def test_a_damaged_tile_spoils_only_the_reads_that_touch_it(name, patch, tmp_path):
    path = tmp_path / name
    if name == "a.zarr":
        add_multiscales(zarr.open_group(path, mode="w", zarr_format=2), patch, chunk_px=64)
        (path / "0" / "1.0.0").write_bytes(b"not a chunk")
    else:
        description = "Aperio" if name == "a.svs" else None
        tifffile.imwrite(
            path, patch, tile=(64, 64), compression="zlib", description=description, metadata=None
        )
        spoil_first_tile(path)
    level = open_slide(path).levels[0]

    def is_damaged(top):
        with suppress(DamagedPixels):
            return not np.array_equal(level[top : top + 64], patch[top : top + 64])
        return True

    assert list(in_parallel(is_damaged, [0, 64, 128] * 10)) == [True, False, False] * 10
    shown = Patched(level)[:]
    assert np.ptp(shown[:64, :64]) == 0 and np.array_equal(shown[128:], patch[128:])


def test_a_file_that_vanishes_is_not_taken_for_a_damaged_tile(patch, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", patch)
    level = open_slide(tmp_path / "a.tif").levels[0]
    (tmp_path / "a.tif").unlink()
    whole._decoded.cache_clear()
    with pytest.raises(ending.EndingError, match=r"a\.tif cannot be read") as refusal:
        level[:]
    assert not isinstance(refusal.value, DamagedPixels)


@pytest.mark.parametrize("suffix", [".dcm", ""])
def test_a_dicom_slide_is_one_image_whichever_files_are_named(
    suffix, model, patch, patch_nuclei, tmp_path
):
    write_dicom_slide(folder := tmp_path / "slide", patch, 0.5, suffix)
    (path,) = find_images([folder, *folder.iterdir()])
    slide = open_slide(path)
    assert (slide.size, slide.mpp, len(slide.levels)) == ((320, 256), 0.5, 2)
    assert np.abs(slide.levels[0][:] - patch.astype(int)).mean() < 4
    assert len(ending.predict(model, path)) == pytest.approx(len(patch_nuclei), rel=0.05)


def test_a_damaged_reduced_level_is_made_from_the_finer_one(patch, tmp_path):
    """As wsidicomizer 0.26 wrote the levels that it added: their edge frames are too small."""
    for cropped in (0, 1):
        write_dicom_slide(tmp_path / str(cropped), patch, 0.5, cropped_level=cropped)
    with pytest.raises(DamagedPixels, match="Dimensional mismatch"):
        open_slide(tmp_path / "0" / "1.dcm").levels[0][-10:, -10:]
    full, half = open_slide(tmp_path / "1" / "1.dcm").levels
    assert np.abs(half[3::2, 5:] - shrunk(full[:], 2)[3::2, 5:].astype(int)).max() <= 1


@pytest.mark.parametrize(("kind", "name"), itertools.product(["PNG", "TIFF"], ["a.jpg", "a.tif"]))
def test_a_file_is_read_by_its_contents_whatever_its_suffix(kind, name, patch, tmp_path):
    Image.fromarray(patch).save(tmp_path / name, kind)
    assert np.array_equal(open_slide(tmp_path / name).levels[0], patch)


@pytest.mark.parametrize(("name", "mode"), [("a.png", "RGB"), ("a.gif", "P"), ("a.tif", "CMYK")])
def test_a_picture_with_several_frames_is_refused(name, mode, patch, tmp_path):
    first, second = (Image.fromarray(pixels).convert(mode) for pixels in (patch, patch[::-1]))
    first.save(tmp_path / name, save_all=True, append_images=[second])
    with pytest.raises(ending.EndingError, match="stack of several planes"):
        open_slide(tmp_path / name)


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(4095), np.uint16(65535)])
def test_jpeg_2000_of_any_depth_gives_its_pixels(white, patch, tmp_path):
    stored = (patch[:64] * (white / 255)).round().astype(white.dtype)
    imagecodecs.imwrite(tmp_path / "a.jp2", stored, reversible=True, level=0)
    assert np.array_equal(open_slide(tmp_path / "a.jp2").levels[0], patch[:64])


def test_a_picture_decoded_in_bands_is_whole(tile, patch, monkeypatch):
    monkeypatch.setattr(picture, "_BAND_PX", 10_000)
    assert np.array_equal(open_slide(tile).levels[0], patch)


def test_a_reduced_level_in_the_wrong_colours_is_not_used(patch, caplog):
    mislabelled = np.asarray(Image.fromarray(patch).reduce(2).convert("YCbCr"))
    slide = slide_from_arrays([patch, mislabelled, shrunk(patch, 4)], "YXC", "a.dcm")
    assert [level.shape[1] for level in slide.levels] == [320, 80]
    assert "a.dcm: 1 reduced level" in caplog.text


def test_dark_tissue_and_a_field_in_a_black_surround_open(patch):
    for rgb in (patch // 8, np.pad(patch, [(300, 300), (300, 300), (0, 0)], constant_values=6)):
        assert np.array_equal(open_slide(rgb).levels[0], rgb)


def test_not_a_number_is_glass(patch):
    floats = patch / np.float32(255)
    floats[:10] = np.nan
    read = open_slide(floats).levels[0][:]
    assert read[:10].min() == 255 and np.array_equal(read[10:], patch[10:])


def test_no_image_in_a_folder_is_passed_over_in_silence(tile, tmp_path, caplog):
    assert find_images([tmp_path]) == [tile] and not caplog.text
    (tile.parent / "scan.vsi").write_bytes(b"II*")
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "b.png").touch()
    scan, _ = find_images([tmp_path])
    assert "more/ were left out" in caplog.text
    with pytest.raises(ending.EndingError, match=r"scan\.vsi is in a format that cannot be read"):
        open_slide(scan)
    tile.parent.rename(tmp_path / "case 1")
    with pytest.raises(ending.EndingError, match="They are in case 1/, more/"):
        find_images([tmp_path])


def lying_png(path, rgb):
    Image.fromarray(rgb).save(path, "PNG")
    data = bytearray(path.read_bytes())
    struct.pack_into(">II", data, 16, 40_000, 40_000)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    path.write_bytes(data)


def lying_ome(path, rgb):
    tifffile.imwrite(path, rgb, ome=True)
    xml = tifffile.tiffcomment(path).replace('SizeZ="1"', 'SizeZ="900000000"')
    tifffile.tiffcomment(path, xml)


def lying_jpeg_tile(path, rgb):
    tile = bytearray(imagecodecs.jpeg_encode(rgb))
    struct.pack_into(">HH", tile, tile.index(b"\xff\xc0") + 5, 9000, 9000)
    layout = {"shape": rgb.shape, "dtype": rgb.dtype, "tile": rgb.shape[:2], "compression": "jpeg"}
    tifffile.imwrite(path, iter([bytes(tile)]), photometric="rgb", **layout)


def lying_zarr(**claims):
    def write(path, rgb):
        add_multiscales(zarr.open_group(path, mode="w", zarr_format=2), rgb)
        header = path / "0" / ".zarray"
        header.write_text(json.dumps(json.loads(header.read_text()) | claims))

    return write


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lying_png, "too many pixels"),
        (lying_jpeg_tile, "a tile claims 9,000"),
        (lying_ome, "the limit is 1,000"),
        (lying_zarr(shape=[3, 10**9, 10**9]), "a side must be"),
        (lying_zarr(shape=[3, 900_000, 900_000]), "450 mm across"),
        (lying_zarr(shape=[10**6, 256, 320]), "1000000 channel"),
        (lying_zarr(chunks=[3, 50_000, 50_000]), "in one piece"),
    ],
)
def test_a_header_past_a_limit_is_refused_in_little_memory(
    write, cause, patch, tmp_path, monkeypatch
):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    write(tmp_path / "liar", patch)
    tracemalloc.start()
    with pytest.raises(ending.EndingError, match=f"liar.*{cause}"):
        open_slide(tmp_path / "liar")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6
