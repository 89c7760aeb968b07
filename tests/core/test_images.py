import os
import struct
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shapely import box

import napari_ending as ending
from napari_ending.core.images import samples
from napari_ending.core.images.identity import image_digest, image_stamp
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.paths import distinct_names, find_images
from napari_ending.core.images.pixel_size import PixelSizeNeeded
from napari_ending.core.images.slide import Box, slide_from_arrays
from napari_ending.core.images.tiling import Grid
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.project import Project
from tests.helpers import agreement, write_pyramid


def write_zarr(path, rgb):
    group = zarr.open_group(path, mode="w")
    group.create_array("0", data=rgb.transpose(2, 0, 1)[None, :, None], chunks=(1, 1, 1, 64, 64))
    axes = [{"name": "t"}, {"name": "c", "type": "channel"}, {"name": "z"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    steps = [{"type": "scale", "scale": [1, 1, 1, 500, 500]}]
    datasets = [{"path": "0", "coordinateTransformations": steps}]
    group.attrs["ome"] = {"multiscales": [{"axes": axes, "datasets": datasets}]}


def write_svs(path, rgb):
    header = "Aperio Image Library v12\n320x256 (128x128)|AppMag = 20|MPP = 0.5000"
    tifffile.imwrite(path, rgb, tile=(128, 128), description=header, metadata=None)


def write_ome_with_a_label_image(path, rgb):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(rgb[:64, :64], metadata={"PhysicalSizeX": 1.5})
        tiff.write(rgb, metadata={"PhysicalSizeX": 0.5})


def write_extra_samples(path, rgb, kinds, **options):
    extras = [np.full(rgb.shape[:2], 255 if kind else 0, np.uint8) for kind in kinds]
    pixels = np.dstack([rgb, *extras])
    pixels = planes(pixels) if options else pixels
    tifffile.imwrite(path, pixels, photometric="rgb", extrasamples=kinds, **options)


def with_mask(rgb):
    return np.dstack([rgb, rgb[..., 1] < 100])


def planes(rgb):
    return rgb.transpose(2, 0, 1)


SAME_PICTURE = {
    "é 組織.PNG": lambda path, rgb: Image.fromarray(rgb).save(path, "PNG"),
    "rgba.png": lambda path, rgb: Image.fromarray(rgb).convert("RGBA").save(path),
    "16-bit.png": lambda path, rgb: cv2.imwrite(path, rgb[..., ::-1].astype(np.uint16) * 257),
    "8 bits in 16.png": lambda path, rgb: cv2.imwrite(path, rgb[..., ::-1].astype(np.uint16)),
    "selection.tif": lambda path, rgb: write_extra_samples(path, rgb, [0]),
    "alpha and selection.tif": lambda path, rgb: write_extra_samples(
        path, rgb, [2, 0], planarconfig="separate"
    ),
    "mask.ome.tif": lambda path, rgb: tifffile.imwrite(
        path, planes(with_mask(rgb)), photometric="minisblack", metadata={"axes": "CYX"}
    ),
    "mask.zarr": lambda path, rgb: write_zarr(path, with_mask(rgb)),
    "a.bmp": lambda path, rgb: Image.fromarray(rgb).save(path),
    "16-bit.tif": lambda path, rgb: tifffile.imwrite(path, rgb.astype(np.uint16) * 257),
    "12-bit.TIF": lambda path, rgb: tifffile.imwrite(path, (rgb * 16.06).round().astype(np.uint16)),
    "signed.tif": lambda path, rgb: tifffile.imwrite(
        path, (rgb * 128.498).astype(np.int16), photometric="rgb"
    ),
    "float.tif": lambda path, rgb: tifffile.imwrite(path, rgb / np.float32(255), photometric="rgb"),
    "planar.tif": lambda path, rgb: tifffile.imwrite(
        path, planes(rgb), photometric="rgb", planarconfig="separate"
    ),
    "grey planes.tif": lambda path, rgb: tifffile.imwrite(
        path, planes(rgb), photometric="minisblack"
    ),
    "imagej.tif": lambda path, rgb: tifffile.imwrite(
        path, planes(rgb), imagej=True, metadata={"axes": "CYX"}
    ),
    "tiled.tiff": lambda path, rgb: tifffile.imwrite(path, rgb, tile=(64, 64), compression="lzw"),
    "pyramid.ome.tif": write_pyramid,
    "é 組織.SVS": write_svs,
    "a.ome.zarr": write_zarr,
}


@pytest.mark.parametrize("name", SAME_PICTURE)
def test_every_way_of_saving_a_picture_gives_its_pixels(name, patch, tmp_path):
    SAME_PICTURE[name](tmp_path / name, patch)
    (path,) = find_images([tmp_path])
    assert np.array_equal(open_slide(path).levels[0], patch)


@pytest.mark.parametrize(
    ("name", "write", "source"),
    [
        ("a.svs", write_svs, "scanner"),
        ("a.ome.tif", write_pyramid, "OME"),
        ("a.ome.tif", write_ome_with_a_label_image, "OME"),
        ("a.zarr", write_zarr, "OME"),
        ("a.png", lambda p, rgb: Image.fromarray(rgb).save(p, dpi=(50800, 50800)), "resolution"),
        (
            "a.tif",
            lambda p, rgb: tifffile.imwrite(p, rgb, resolution=(2e4, 2e4), resolutionunit=3),
            "TIFF",
        ),
        (
            "a.tif",
            lambda p, rgb: tifffile.imwrite(
                p, rgb, imagej=True, resolution=(2, 2), metadata={"unit": "micron"}
            ),
            "TIFF",
        ),
    ],
)
def test_the_pixel_size_is_read_with_its_source_and_can_be_overridden(
    name, write, source, patch, tmp_path
):
    write(tmp_path / name, patch)
    assert open_slide(tmp_path / name).mpp == pytest.approx(0.5)
    assert source in open_slide(tmp_path / name).pixel_size.source
    assert open_slide(tmp_path / name, force_mpp=0.3).mpp == 0.3
    assert open_slide(tmp_path / name, mpp=0.3).mpp == pytest.approx(0.5)


@pytest.mark.parametrize("dpi", [25.4, 72, 96, 300])
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_print_resolutions_are_never_used(dpi, suffix, model, patch, tmp_path):
    Image.fromarray(patch).save(tmp_path / f"a.{suffix}", dpi=(dpi, dpi))
    with pytest.raises(PixelSizeNeeded, match=f"a.{suffix}"):
        ending.predict(model, tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("mode", ["YCbCr", "LAB", "CMYK"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_tiff_in_other_colours_is_read_as_rgb_and_as_stored(mode, orientation, patch, tmp_path):
    Image.fromarray(patch).convert(mode).save(tmp_path / "a.tif", tiffinfo={274: orientation})
    assert np.abs(open_slide(tmp_path / "a.tif").levels[0][:] - patch.astype(int)).mean() < 2


def test_each_file_of_an_ome_set_gives_its_own_image(patch, tmp_path):
    pictures = {"a.ome.tif": patch, "b.ome.tif": patch[::-1]}
    images = "".join(
        '<Image><Pixels DimensionOrder="XYCZT" SizeX="320" SizeY="256" SizeC="3" SizeZ="1" '
        'SizeT="1"><Channel SamplesPerPixel="3"/><TiffData PlaneCount="1">'
        f'<UUID FileName="{name}">{name}</UUID></TiffData></Pixels></Image>'
        for name in pictures
    )
    for name, pixels in pictures.items():
        xml = f'<?xml version="1.0"?><OME UUID="{name}">{images}</OME>'
        tifffile.imwrite(tmp_path / name, pixels, description=xml, metadata=None)
    for name, pixels in pictures.items():
        assert np.array_equal(open_slide(tmp_path / name).levels[0], pixels)


def test_premultiplied_alpha_fades_to_white(patch, tmp_path):
    rgba = Image.fromarray(patch)
    rgba.putalpha(128)
    stored = np.asarray(rgba.convert("RGBa"))
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    expected = open_slide(np.asarray(rgba)).levels[0][:].astype(int)
    assert np.abs(open_slide(tmp_path / "a.tif").levels[0][:] - expected).max() <= 1


@pytest.mark.filterwarnings("error")
def test_a_large_picture_opens_quietly_and_a_larger_is_explained(tile, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 50_000)
    assert open_slide(tile).size == (320, 256)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 5_000)
    with pytest.raises(ending.EndingError, match="tiled RGB TIFF"):
        open_slide(tile)


@pytest.mark.parametrize(
    "axes", [None, list("tczyx"), [{"name": a, "unit": "um"} for a in "tczyx"]]
)
def test_an_ome_zarr_without_a_scale_opens_without_a_pixel_size(axes, patch, tmp_path):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    group.create_array("0", data=planes(patch)[None, :, None])
    with pytest.raises(ending.EndingError, match="not an OME-Zarr image"):
        open_slide(tmp_path / "a.zarr")
    group.attrs["multiscales"] = [{"datasets": [{"path": "0"}]} | ({"axes": axes} if axes else {})]
    slide = open_slide(tmp_path / "a.zarr")
    assert slide.pixel_size is None and np.array_equal(slide.levels[0], patch)


def test_a_damaged_tile_leaves_the_rest_of_a_slide_readable(patch, tmp_path):
    path, tissue = tmp_path / "a.svs", np.tile(patch, (5, 1, 1))
    tifffile.imwrite(
        path, tissue, tile=(64, 64), compression="zlib", description="Aperio", metadata=None
    )
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[3 * 5])
        file.write(bytes(100))
    level = open_slide(path).levels[0]
    with pytest.raises(ending.EndingError, match="damaged"):
        level[:256]
    assert np.array_equal(level[256:], tissue[256:])


def test_an_mrxs_slide_is_known_by_its_folder_and_needs_it(patch, tmp_path):
    path = tmp_path / "a.mrxs"
    Image.fromarray(patch).save(path, "JPEG")
    with pytest.raises(ending.EndingError, match=r"Slidedat\.ini"):
        open_slide(path)
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "Slidedat.ini").write_text("[GENERAL]")
    seen = []
    for pixels in (patch[:100], patch):
        (tmp_path / "a" / "Data0000.dat").write_bytes(pixels.tobytes())
        seen += [image_digest(path), image_stamp(path)]
    assert len(set(seen)) == 4


def test_two_zarr_stores_of_one_shape_are_different_images(patch, tmp_path):
    for name, pixels in {"a": patch, "b": patch[::-1]}.items():
        zarr.create_array(tmp_path / name, data=pixels, compressors=None)
    assert image_digest(tmp_path / "a") != image_digest(tmp_path / "b")


@pytest.mark.parametrize("convert", [lambda rgb: rgb[..., 1], lambda rgb: rgb[..., [1, 1, 1]]])
def test_a_greyscale_image_is_refused(convert, patch, tmp_path):
    Image.fromarray(convert(patch)).save(tmp_path / "a.png")
    with pytest.raises(ending.EndingError, match="colour image of an H&E"):
        open_slide(tmp_path / "a.png")


@pytest.mark.parametrize("name", ["rgba.png", "tiled.tiff", "pyramid.ome.tif", "é 組織.SVS"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_truncated_file_is_refused_by_name(name, share, model, patch, tmp_path):
    path = tmp_path / name
    SAME_PICTURE[name](path, patch)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(ending.EndingError, match=name):
        ending.predict(model, path, mpp=0.5)


@pytest.mark.parametrize("side", [60_000, 4_000_000_000])
def test_a_header_that_claims_an_absurd_size_is_refused(side, patch, tmp_path):
    path = tmp_path / "liar.tif"
    tifffile.imwrite(path, patch, tile=(64, 64), metadata=None)
    with tifffile.TiffFile(path) as tiff:
        places = [tiff.pages[0].tags[code].valueoffset for code in (256, 257)]
    data = bytearray(path.read_bytes())
    for place in places:
        struct.pack_into("<I", data, place, side)
    path.write_bytes(data)
    with pytest.raises(ending.EndingError, match=r"liar\.tif"):
        open_slide(path)


@pytest.mark.parametrize("filler", [(0, 0, 0, 0), (0, 0, 0, 255), (255, 255, 255, 255)])
def test_transparent_and_unscanned_areas_are_glass(filler, model, patch):
    rgba = np.dstack([patch, np.full(patch.shape[:2], 255, np.uint8)])
    rgba[:, 160:] = filler
    found = ending.predict(model, rgba, mpp=0.5)
    assert len(found) > 50
    assert found.xy[:, 0].max() < 163


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (1100, 1100)])
def test_glass_gives_no_nuclei(shape, model):
    glass = np.random.default_rng(0).integers(238, 244, (*shape, 3), dtype=np.uint8)
    assert len(ending.predict(model, glass, mpp=0.5)) == 0


@pytest.mark.parametrize("mpp", [0.17, 0.25, 0.62])
def test_other_scales_find_the_same_nuclei(mpp, model, patch, patch_nuclei):
    size = [round(side * 0.5 / mpp) for side in patch.shape[1::-1]]
    scaled = np.asarray(Image.fromarray(patch).resize(size, Image.Resampling.LANCZOS))
    found = ending.predict(model, scaled, mpp=mpp)
    assert agreement(replace(found, xy=found.xy * mpp / 0.5), patch_nuclei, radius=3) > 0.8


def test_no_seams_and_a_region_matches_the_whole(model, nest):
    tissue = np.tile(nest[380:700], (1, 2, 1))[:, :1200]
    whole = ending.predict(model, tissue, mpp=0.5)
    shifted = ending.predict(model, tissue[:, 272:], mpp=0.5)
    near_seam, there = (n[np.abs(n.xy[:, 0] - x) < 150] for n, x in [(whole, 1024), (shifted, 752)])
    assert agreement(there, near_seam, shift=(272, 0)) >= 0.98

    region = Region("a", box(900, 40, 1100, 300))
    with detecting(model.network) as detector:
        stream = stream_nuclei(
            detector, model, CachedSlide(open_slide(tissue, 0.5)), regions=[region]
        )
        part = Nuclei.joined(list(stream))
    assert np.array_equal(part.xy, whole.xy[region.holds(whole.xy)])


@given(st.integers(1, 9000), st.integers(1, 9000), st.floats(0.1, 2), st.integers(0, 10**6))
def test_tiles_cover_a_slide_exactly_once(width, height, mpp, seed):
    blank = np.broadcast_to(np.uint8(255), (height, width, 3))
    grid = Grid(slide_from_arrays([blank], "YXC", "a").with_mpp(mpp), 0.5)
    assert sum(np.prod(grid.box(tile).size) for tile in grid.tiles()) == np.prod(grid.size)
    xy = np.random.default_rng(seed).random((1, 2)) * grid.size
    left, top, right, bottom = grid.box(*grid.tiles_at(xy * grid.shrink))
    assert left <= xy[0, 0] < right and top <= xy[0, 1] < bottom


@given(st.floats(0.3, 3), st.integers(1, 59))
def test_neighbouring_reads_join_without_a_seam(patch, shrink, cut):
    slide = open_slide(patch)
    halves = [slide.read(Box(a, 5, b, 50), shrink) for a, b in [(0, cut), (cut, 60)]]
    assert np.abs(np.hstack(halves) - slide.read(Box(0, 5, 60, 50), shrink).astype(int)).max() <= 3


@given(
    st.lists(
        st.tuples(*map(st.sampled_from, ["ab", ["x", "X", "a_x.png"], ["png", "tif"]])), unique=True
    )
)
def test_no_two_images_share_a_name(parts):
    names = distinct_names([Path(folder, f"{stem}.{suffix}") for folder, stem, suffix in parts])
    assert len({name.casefold() for name in names}) == len(parts)


def test_floats_a_little_over_one_are_clipped(patch):
    bright = patch / np.float32(patch.max() / 1.04)
    assert np.abs(np.asarray(open_slide(bright).levels[0]) - 255 * bright.clip(0, 1)).max() < 1


def test_only_the_sample_tiles_themselves_have_an_estimated_pixel_size(
    patch, tmp_path, monkeypatch
):
    for name, path in {"FOLDER": tmp_path, "NEST": tmp_path / "nest.png"}.items():
        monkeypatch.setattr(samples, name, path)
    Image.fromarray(patch).save(tmp_path / "nest.png")
    assert open_slide(tmp_path / "nest.png").mpp == 0.25
    assert open_slide(write_pyramid(tmp_path / "mine.ome.tif", patch, mpp=0.5)).mpp == 0.5


def test_an_image_has_one_key_however_it_is_stored(patch, tile, tmp_path):
    tifffile.imwrite(tmp_path / "deep.tif", patch.astype(np.uint16) * 257, photometric="rgb")
    assert len({open_slide(image).key for image in (patch, tile, tmp_path / "deep.tif")}) == 1
    assert open_slide(patch[::-1]).key != open_slide(patch).key


def test_a_store_keeps_the_digest_that_released_projects_know_it_by(tmp_path):
    for name in ("0/c/10", "0/c/2", "0.json", "0/zarr.json", ".DS_Store"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    assert image_digest(tmp_path) == "610f5cfa137887aae73a20e254966979"


def test_a_project_walks_a_store_once_to_know_that_it_is_unchanged(
    model, patch, tmp_path, monkeypatch
):
    write_zarr(store := tmp_path / "a.zarr", patch)
    with closing(Project(tmp_path / "project", model)) as project:
        (entry,) = project.images.add([ImageEntry.of_file(store)])
        project.images.cached_slide(entry)
        listed, scandir = [], os.scandir
        monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
        project.images.cached_slide(entry)
        assert listed.count(store) == 1
        next(path for path in store.glob("0/c/**/*") if path.is_file()).write_bytes(b"other")
        with pytest.raises(ending.EndingError, match="has changed"):
            project.images.cached_slide(entry)
