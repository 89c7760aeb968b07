import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from napari_ending import predict
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.slide import Block, Box
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.device_choice import choose_device
from napari_ending.core.learning.base.contrastive import contrastive_loss
from napari_ending.core.learning.base.recipe import read_recipe
from napari_ending.core.network import convnext, onednn
from napari_ending.core.network.config import NetworkConfig
from napari_ending.core.network.context import context_of
from napari_ending.core.network.evolving_fusion import GeneratedConvolution
from napari_ending.core.network.folding import folded
from napari_ending.core.network.masked_mean import Masks, masked_mean
from napari_ending.core.network.network import Network
from napari_ending.core.network.proposals import propose
from napari_ending.core.network.prototypes import describe
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.candidates import CONTEXT_SCALE, Candidates
from napari_ending.core.nuclei.matching import pair_up
from napari_ending.core.runtime.devices import Device
from tests.helpers import near_pairs


def ideal_maps(centres, radius, side=128):
    axis = torch.arange(1.0, side, 2)
    cells = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1)
    distance, nearest = torch.cdist(cells, centres[None].expand(len(axis), -1, -1)).min(-1)
    offset = (centres[nearest] - cells).permute(2, 0, 1)
    return torch.cat([(3 - distance)[None], (radius - distance - 0.4)[None], offset])[None]


def test_the_bundled_network_keeps_to_its_budget(model):
    with FlopCounterMode(display=False) as counter:
        model.network(torch.zeros(1, 3, 256, 256))
    pixels_per_mm2 = (1000 / model.network.config.mpp) ** 2
    assert counter.get_total_flops() / 256**2 * pixels_per_mm2 < 140e9


def test_nothing_pools_over_the_tile(model, nest):
    wide = torch.tensor(np.tile(nest[:64], (1, 2, 1))[:, :1280]).permute(2, 0, 1)[None].float()
    altered = wide.clone()
    altered[..., 900:] = 0
    a, b = (model.network(rgb).features for rgb in (wide, altered))
    assert torch.allclose(a.g[..., :8], b.g[..., :8], atol=1e-5)
    assert not torch.allclose(a.g[..., -8:], b.g[..., -8:], atol=1e-2)


def test_the_papers_resnet_101_is_a_recipe_away(request):
    recipe = read_recipe(request.config.rootpath / "recipes" / "resnet101.toml")
    network = Network(recipe.network, 3).eval()
    assert network.backbone.widths == [256, 512, 1024, 256]
    assert network.backbone.strides == [4, 8, 16, 16]
    assert network.p_out_width == 448
    with torch.no_grad():
        (made,) = describe(
            network, torch.zeros(1, 3, 64, 64), [], clicks=torch.tensor([[30.0, 30.0]])
        )
    assert made.prototypes.shape == (1, network.width)


@pytest.mark.parametrize(("fusion", "width"), [("none", 96), ("pyramid", 288), ("evolving", 288)])
def test_each_kind_of_fusion_gives_its_width(fusion, width):
    network = Network(NetworkConfig(fusion=fusion), 2).eval()
    features = network(torch.zeros(1, 3, 32, 32)).features
    masks = Masks.evenly(torch.zeros(2, dtype=torch.long), torch.rand(2, 4, 2) * 32)
    assert network.p_out(network.pool(features, masks)).shape == (2, width)


def test_a_generated_convolution_commutes_with_the_mean_and_depends_on_context():
    torch.manual_seed(0)
    convolve, pixels, g = GeneratedConvolution(6, 5, 8), torch.randn(9, 6), torch.randn(1, 8)
    after_mean = convolve(pixels.mean(0, keepdim=True), g)
    assert torch.allclose(convolve(pixels, g).mean(0), after_mean[0], atol=1e-5)
    assert not torch.allclose(after_mean, convolve(pixels.mean(0, keepdim=True), -g), atol=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([4, 16]))
def test_masked_mean_is_the_mean_of_the_interpolated_map(seed, stride):
    torch.manual_seed(seed)
    features, xy = torch.randn(2, 3, 5, 7), torch.rand(1, 6, 2) * torch.tensor([7, 5]) * stride
    grid = 2 * xy[None] / (torch.tensor([7, 5]) * stride) - 1
    expected = F.grid_sample(features[1:], grid, padding_mode="border", align_corners=False)
    pooled = masked_mean(features, stride, Masks.evenly(torch.tensor([1]), xy))
    assert torch.allclose(pooled, expected.mean((2, 3)), atol=1e-4)


def test_touching_nuclei_are_parted_between_their_centres():
    centres = torch.tensor([[54.6, 64.5], [68.6, 64.5]])
    found = propose(ideal_maps(centres, radius=9))
    left = found.radii[found.xy[:, 0].argmin()]
    assert torch.allclose(found.xy.unique(dim=0), centres, atol=0.01)
    assert left[0] == pytest.approx(7, abs=1)
    assert left[outlines.RAYS // 2] == pytest.approx(9, abs=0.5)


def test_a_batch_gives_each_image_the_nuclei_that_it_has_alone(model, nest):
    rgb = torch.tensor(np.stack([nest[top : top + 90, 100:230] for top in (0, 420, 510)]))
    rgb[0] = 255
    boxes = [Box(0, 0, 130, 90), Box(0, 0, 130, 90), Box(20, 10, 130, 70)]
    blocks = [Block(image.numpy(), (0, 0), (1, 1)) for image in rgb]
    together = describe(model.network, rgb.permute(0, 3, 1, 2), blocks, boxes)
    assert [len(found.xy) > 10 for found in together] == [False, True, True]
    for image, block, box, found in zip(rgb, blocks, boxes, together, strict=True):
        (alone,) = describe(model.network, image.permute(2, 0, 1)[None], [block], [box])
        torch.testing.assert_close(found[:3], alone[:3], atol=2e-3, rtol=0)
        torch.testing.assert_close(found.context, alone.context, atol=1, rtol=0)


def test_a_whole_cell_30_um_across_can_be_outlined():
    found = propose(ideal_maps(torch.tensor([[65.0, 65.0]]), radius=30))
    assert found.radii.numpy() == pytest.approx(np.full((1, outlines.RAYS), 30), abs=0.8)


@given(st.floats(5, 20), st.floats(30, 31), st.floats(30, 31))
def test_a_painted_outline_has_its_area_and_centre(radius, x, y):
    canvas, radii = np.zeros((64, 64), np.int32), np.full((1, outlines.RAYS), radius)
    outlines.paint(canvas, np.array([[x, y]]), radii, np.array([70_000]))
    assert (canvas == 70_000).sum() == pytest.approx(outlines.areas(radii)[0], abs=2 * radius + 3)
    assert np.argwhere(canvas).mean(0)[::-1] + 0.5 == pytest.approx((x, y), abs=0.5)


def test_the_contrastive_loss_prefers_clusters_that_differ():
    assert contrastive_loss(torch.eye(5)) < contrastive_loss(torch.ones(5, 5))
    assert contrastive_loss(torch.randn(9, 1)) == 0


def test_the_default_encoder_is_timm_s():
    import timm

    torch.manual_seed(0)
    ours = convnext.ConvNeXt(antialiased=False)
    for weights in ours.parameters():
        weights.data += 0.05 * torch.randn_like(weights)
    theirs = timm.create_model(convnext.NAME, features_only=True, out_indices=(0, 1, 2)).eval()
    theirs.load_state_dict(ours.state_dict())
    pixels = torch.randn(1, 3, 64, 96)
    torch.testing.assert_close(ours(pixels), theirs(pixels), rtol=1e-3, atol=1e-3)


def test_an_antialiased_encoder_starts_as_the_plain_one_does_on_smooth_tissue():
    plain, overlapping = convnext.ConvNeXt(False), convnext.ConvNeXt(True)
    overlapping.load_state_dict(plain.state_dict())
    ramp = torch.linspace(-1, 1, 64).expand(1, 3, 64, 64)
    a, b = (encoder["stem_0"](ramp)[..., 1:-1, 1:-1] for encoder in (plain, overlapping))
    torch.testing.assert_close(a, b)


@pytest.mark.parametrize("has_onednn", [True, False])
def test_folding_changes_no_result(model, patch, has_onednn, monkeypatch):
    if not has_onednn:
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    rgb = torch.tensor(patch).permute(2, 0, 1)[None].float()
    fast = folded(model.network, torch.device("cpu"))
    torch.testing.assert_close(fast(rgb), model.network(rgb), rtol=1e-3, atol=1e-3)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("fault", [None, "gone", "wrong", "later"])
def test_the_private_operator_is_used_only_while_it_works(model, patch, fault, monkeypatch, caplog):
    fused, calls = onednn._fused, []

    def faulty(*arguments):
        calls.append(None)
        if fault == "gone" or (fault == "later" and len(calls) > 30):
            raise AttributeError("no such operator")
        return fused(*arguments) * (1.2 if fault == "wrong" else 1)

    monkeypatch.setattr(onednn, "_fused", faulty)
    monkeypatch.setattr(onednn, "_trusted", {})
    rgb = torch.tensor(patch[:64, :64]).permute(2, 0, 1)[None].float()
    fast = folded(model.network, torch.device("cpu"))
    torch.testing.assert_close(fast(rgb), model.network(rgb), rtol=1e-3, atol=1e-3)
    assert all(onednn._trusted.values()) == (fault is None)
    assert caplog.text.count("a slower one is used") == (fault is not None)


@pytest.mark.skipif(not choose_device("cpu").has_bfloat16, reason="This CPU has no bfloat16.")
def test_bfloat16_finds_the_nuclei_that_float32_does(model, nest, monkeypatch):
    half = predict(model, nest, mpp=0.5, device="cpu")
    monkeypatch.setattr(Device, "has_bfloat16", False)
    full = predict(model, nest, mpp=0.5, device="cpu")
    a, b = near_pairs(half.xy, full.xy, 2)
    assert not np.array_equal(half.confidence[a], full.confidence[b])
    assert (half.channel[a] == full.channel[b]).sum() >= 0.99 * max(len(half), len(full))


def test_prediction_and_quick_steps_import_no_slow_library():
    script = (
        "import sys, napari_ending as e, napari_ending.plugin.state.app; e.learn;"
        "import numpy as np; rgb = np.random.default_rng(0).integers(60, 200, (200, 200, 3), 'u1');"
        "e.predict(e.load_model(), rgb, mpp=0.5, device='cpu', include_unusable=True);"
        "sys.exit(bool({'timm', 'torchvision', 'torch._dynamo', 'sympy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_context_is_a_mean_whose_weights_fade_with_distance():
    torch.manual_seed(0)
    xy, prototypes = 600 * torch.rand(700, 2), (2 * torch.rand(700, 4) - 1).half()
    is_wanted = torch.rand(700) < 0.8
    weight = (1 - (torch.cdist(xy, xy) / 80) ** 2).clamp(min=0) ** 2
    expected = (weight @ prototypes.float() / weight.sum(1, keepdim=True))[is_wanted]
    assert (context_of(xy, prototypes, is_wanted) / CONTEXT_SCALE - expected).abs().max() < 0.005


def test_context_reaches_across_the_seam_between_tiles(model, patch):
    def detected(left):
        pixels = np.full((256, 1440, 3), 240, np.uint8)
        pixels[:, left : left + 320] = patch
        with detecting(model.network, "cpu") as detector:
            tiles = detector.detect(CachedSlide(open_slide(pixels, 0.5)))
            found = Candidates.joined([part for _, part in tiles])
        return replace(found, xy=found.xy - (left, 0))

    whole, cut = detected(160), detected(1024 - 160)
    whole = whole[np.abs(whole.xy[:, 0] - 160) < 12]
    in_whole, in_cut = pair_up(whole, cut)
    gaps = np.linalg.norm((whole.context[in_whole] - cut.context[in_cut]) / CONTEXT_SCALE, axis=1)
    assert len(gaps) > 10 and np.median(gaps) < 0.08
