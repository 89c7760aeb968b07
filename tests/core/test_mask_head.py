"""The network's mask head, and those that outlines teach. All outlines here are made up."""

import copy
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import napari_ending as ending
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images import samples
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.slide import Block
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.learning.outlines.step import teach_outlines
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.learning.training.mask_training import overlap, pair_with_mask
from napari_ending.core.network.atlas import Atlas
from napari_ending.core.network.proposals import Proposals
from napari_ending.core.network.refinement import refine, survivors
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.matching import nucleus_at
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.project import Project
from tests.core.test_deep_step import CELL_RADIUS_PX, TAUGHT, UNSEEN, with_cells
from tests.helpers import agreement, briefly_taught_outlines, write_pyramid


@given(st.integers(0, 10**6))
def test_an_atlas_reads_each_image_as_bilinear_interpolation_does(seed):
    random = np.random.default_rng(seed)
    images = [random.integers(256, size=(*random.integers(1, 9, 2), 3), dtype="u1") for _ in "abc"]
    x, y = random.uniform(-2, 10, (2, 3, 1, 5)).astype(np.float32)
    read = Atlas.of_colours(images).colours(torch.arange(3), torch.tensor(x), torch.tensor(y))
    for image, colours, at in zip(images, read, np.stack([y, x], 1) - 0.5, strict=True):
        planes = image.transpose(2, 0, 1).astype(float)
        expected = [ndimage.map_coordinates(plane, at, order=1, mode="nearest") for plane in planes]
        assert colours.numpy() == pytest.approx(np.array(expected), abs=0.6)


@given(st.floats(4, 12), st.floats(4, 12), st.sampled_from([1, 2]))
def test_a_pair_holds_the_true_outline_and_knows_its_overlap(found, true, zoom):
    ids = np.zeros((40 * zoom, 40 * zoom), np.int32)
    outlines.paint_shape(ids, shapely.Point(20 * zoom, 20 * zoom).buffer(true * zoom), 7)
    xy, radii = torch.tensor([[20.0, 20.0], [2.0, 2.0]]), torch.full((2, outlines.RAYS), found)
    pairs = pair_with_mask(torch.from_numpy(ids), xy, radii, zoom)
    assert pairs.true[0].numpy() == pytest.approx(true, abs=1)
    expected = (min(found, true) / max(found, true)) ** 2
    assert overlap(radii, pairs).tolist() == pytest.approx([expected, 0], abs=0.2)


def refined(model, pixels, xy, radius):
    """Of doubtful, round proposals on pixels of 0.5 µm."""
    count, xy = len(xy), torch.tensor(xy, dtype=torch.float32)
    radii, image = torch.full((count, outlines.RAYS), radius), torch.zeros(count, dtype=torch.long)
    proposals = Proposals(xy, radii, torch.full((count, 3), 0.2), image == 0, image)
    radii, quality = refine(model.network.mask_head, proposals, [Block(pixels, (0, 0), (1, 1))], ())
    return radii.numpy(), survivors(xy, radii, quality).tolist()


def test_it_finds_an_edge_joins_two_pieces_and_rejects_a_blank(model):
    y, x = np.indices((64, 96)) + 0.5
    is_inside = np.hypot((x - 30) / 10, (y - 32) / 6) < 1
    pixels = np.where(is_inside[..., None], (90, 50, 140), (230, 170, 205))
    pixels = ndimage.gaussian_filter(
        pixels + np.random.default_rng(0).normal(0, 6, pixels.shape), (0.6, 0.6, 0)
    )
    pixels = pixels.clip(0, 255).astype(np.uint8)
    radii, _ = refined(model, pixels, [(30, 32)], 7.0)
    assert radii[0, [0, 8, 16, 24]] == pytest.approx([10, 6, 10, 6], abs=1.3)
    _, (left, right, empty) = refined(model, pixels, [(27, 32), (33, 32), (75, 32)], 6.0)
    assert left != right and not empty


def test_it_changes_outlines_and_no_prototype(model, nest):
    plain = copy.deepcopy(model.network)
    plain.mask_head, plain.fingerprint = None, "without a mask head"
    with detecting(model.network, "cpu") as sharp, detecting(plain, "cpu") as rough:
        ((_, after),), ((_, before),) = (
            detector.detect(CachedSlide(open_slide(nest, 0.5))) for detector in (sharp, rough)
        )
    kept = before[(before.xy[:, None] == after.xy).all(2).any(1)]
    assert len(before) > len(after) == len(kept) > 0.8 * len(before)
    assert np.array_equal(kept.prototypes, after.prototypes)
    assert np.abs(kept.radii - after.radii).mean() > 0.2


def test_a_40x_scan_a_20x_scan_and_a_pyramid_give_like_outlines(model, tmp_path):
    sharp = Image.open(samples.NEST).crop((200, 840, 712, 1352))
    at_40x = ending.predict(model, np.asarray(sharp), mpp=0.25)
    at_20x = ending.predict(model, np.asarray(sharp.reduce(2)), mpp=0.5)
    pyramid = ending.predict(model, write_pyramid(tmp_path / "a.ome.tif", np.asarray(sharp), 0.25))
    assert np.array_equal(pyramid.radii, at_40x.radii)
    same = nucleus_at(2 * at_20x.xy, at_40x)
    ratio = at_20x.areas_um2[same >= 0] / at_40x.areas_um2[same[same >= 0]]
    assert np.median(np.abs(ratio - 1)) < 0.06


def learn(model, pixels, labels):
    images = [LabelledImage(CachedSlide(open_slide(pixels, 0.5)), labels)]
    with detecting(model.network, "cpu") as detector:
        quick = quick_step(model, describe_labels(detector, images, warn=False))
        return quick, teach_outlines(detector, quick, images)


@pytest.fixture(scope="module")
def cells():
    return [Label(*xy, "cell", outline=shapely.Point(xy).buffer(CELL_RADIUS_PX)) for xy in TAUGHT]


@pytest.fixture(scope="module")
def taught_cells(model, patch, cells):
    with briefly_taught_outlines():
        return learn(model, with_cells(patch, TAUGHT), cells)


def test_outlines_teach_whole_cells_and_move_nothing_else(taught_cells, nest):
    other = with_cells(nest[420:676, 420:740], UNSEEN)
    before, after = (ending.predict(model, other, mpp=0.5) for model in taught_cells)
    assert np.array_equal(before.xy, after.xy) and np.array_equal(before.channel, after.channel)
    is_cell = after.classes == "cell"
    assert np.array_equal(before.radii[~is_cell], after.radii[~is_cell])
    assert before.areas_um2[is_cell].max() < 300
    assert np.median(after.areas_um2[is_cell]) == pytest.approx(np.pi * 15**2, rel=0.3)


def test_a_taught_mask_head_is_saved_repeatable_and_follows_its_class(
    model, taught_cells, patch, cells, tmp_path
):
    quick, taught = taught_cells
    ending.save_model(taught, tmp_path / "cells.ending")
    assert ending.load_model(tmp_path / "cells.ending").id == taught.id != quick.id
    assert (
        learn(taught, with_cells(patch, TAUGHT), cells[::-1])[1].class_masks == taught.class_masks
    )
    merged = ending.merge_classes(taught, "stromal", "epithelial")
    assert [mask.record.channel for mask in merged.class_masks] == [merged.channel_of("cell")]
    assert not ending.remove_class(taught, "cell").class_masks
    assert not learn(model, with_cells(patch, TAUGHT), cells[:4])[1].class_masks


def test_a_few_large_outlines_do_not_spoil_the_rest_of_their_class(model, patch, patch_nuclei):
    own = patch_nuclei[patch_nuclei.classes == "epithelial"]
    own = own[np.argsort(-own.areas_um2)[:5]]
    shapes = shapely.buffer(shapely.polygons(own.outlines), 4)
    assert np.median(shapely.area(shapes)) / 4 > outlines.WHOLE_CELL_UM2
    labels = [Label(*xy, "epithelial", outline=s) for xy, s in zip(own.xy, shapes, strict=True)]
    before, after = (ending.predict(m, patch, mpp=0.5) for m in learn(model, patch, labels))
    assert agreement(before, after) == 1
    ratio = (after.areas_um2 / before.areas_um2)[after.classes == "epithelial"]
    assert np.median(ratio) == pytest.approx(1, abs=0.08) and (ratio != 1).any()


@pytest.mark.usefixtures("brief_outlines")
def test_a_deleted_outline_leaves_no_trace_in_a_project(model, patch, cells, tmp_path):
    Image.fromarray(with_cells(patch, TAUGHT)).save(tmp_path / "cells.png")
    with closing(Project(tmp_path / "project", model)) as project:
        (entry,) = project.images.add(
            [replace(ImageEntry.of_file(tmp_path / "cells.png"), mpp=0.5)]
        )
        edit = project.add_labels(entry.id, cells[:5])
        with detecting(model.network) as detector:
            project.add_step(snapshot := project.snapshot(), snapshot.learn(detector))
            assert project.model.class_masks
            project.add_labels(entry.id, [], replacing=edit.added[:1])
            assert not project.snapshot().exportable_model().class_masks
            assert not project.snapshot().learn(detector).class_masks
