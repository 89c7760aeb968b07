import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import napari_ending as ending
from napari_ending.cli import app
from napari_ending.core.learning.base.batches import Batches
from napari_ending.core.learning.base.consistency import map_disagreement, same_nuclei
from napari_ending.core.learning.base.labelled_folder import read_folder
from napari_ending.core.learning.base.recipe import read_recipe
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.runtime.devices import CPU
from tests.helpers import near_pairs

RECIPE = """
classes = ["epithelial", "other"]
[network]
encoder = "test_convnext"
decoder_width = 16
[schedule]
steps = {steps}
steps_of_mask_head = {steps_of_mask_head}
batch = 4
crop_px = 64
learning_rate = 0.01
pretrained = false
[[folders]]
path = "outlines"
mpp = 0.5
classes = {{ inflammatory = "other", stromal = "other" }}
[[folders]]
path = "points"
mpp = 0.5
complete = {complete}
outliner = {complete}
classes = {{ inflammatory = "other", stromal = "unclassified" }}
"""


@pytest.fixture
def recipe(patch, patch_nuclei, tmp_path):
    """Writes a recipe for two model-labelled folders: one of outlines, and one of points."""
    found = patch_nuclei
    ids = np.zeros(patch.shape[:2], np.int32)
    outlines.paint(ids, found.xy, found.radii.astype(float), np.arange(len(found)) + 1)
    rows = zip(range(1, len(found) + 1), found.xy, found.classes, strict=True)
    table = "id,x,y,class\n" + "".join(f"{i},{x},{y},{c}\n" for i, (x, y), c in rows)
    for folder in (
        "outlines/images",
        "outlines/instances",
        "outlines/labels",
        "points/images",
        "points/labels",
    ):
        (tmp_path / folder).mkdir(parents=True)
        if folder.endswith("labels"):
            (tmp_path / folder / "a.csv").write_text(table)
        else:
            pixels = patch if folder.endswith("images") else ids.astype(np.uint16)
            Image.fromarray(pixels).save(tmp_path / folder / "a.png")

    def write(steps=12, complete="true"):
        text = RECIPE.format(steps=steps, steps_of_mask_head=1 + steps // 4, complete=complete)
        (tmp_path / "recipe.toml").write_text(text)
        return tmp_path / "recipe.toml"

    return write


def test_the_train_command_makes_a_model_that_finds_nuclei(recipe, patch, patch_nuclei, tmp_path):
    output = tmp_path / "new.ending"
    result = CliRunner().invoke(app, ["train", str(recipe(steps=90)), "-o", str(output)])
    assert result.exit_code == 0, result.output
    found = ending.predict(ending.load_model(output), patch, mpp=0.5)
    paired = len(near_pairs(found.xy, patch_nuclei.xy, 6)[0])
    assert 2 * paired / (len(found) + len(patch_nuclei)) > 0.6
    assert not list(tmp_path.glob("*.checkpoint"))


def test_a_resumed_run_ends_where_an_unbroken_one_does(recipe, tmp_path):
    def stop_midway(activity, fraction):
        if activity.startswith("Training") and fraction > 0.5:
            raise ending.Cancelled

    checkpoint, fractions = tmp_path / "checkpoint", []
    with pytest.raises(ending.Cancelled):
        ending.train(recipe(), checkpoint=checkpoint, device="cpu", progress=stop_midway)
    resumed = ending.train(
        recipe(),
        checkpoint=checkpoint,
        device="cpu",
        progress=lambda activity, done: fractions.extend([done] * activity.startswith("Training")),
    )
    assert len(fractions) == 5
    assert resumed.id == ending.train(recipe(), device="cpu").id
    with pytest.raises(ending.EndingError, match="another recipe"):
        ending.train(recipe(steps=13), checkpoint=checkpoint)


def test_an_encoder_that_puts_channels_last_can_be_trained(recipe, patch):
    path = recipe(steps=1)
    path.write_text(path.read_text().replace("test_convnext", "test_mambaout"))
    network = ending.train(path, device="cpu").network
    features = network(torch.tensor(patch[None, :64, :96]).permute(0, 3, 1, 2).float()).features
    levels = zip(network.backbone.widths, network.backbone.strides, strict=True)
    assert [f.shape[1:] for f in features[:4]] == [(w, 64 // n, 96 // n) for w, n in levels]


def test_points_are_given_the_outlines_that_a_model_finds(recipe):
    parsed = read_recipe(recipe())
    (drawn,), (pointed,) = (read_folder(folder, parsed) for folder in parsed.folders)
    assert pointed.outlined
    assert (pointed.ids == drawn.ids).float().mean() > 0.99


def test_training_can_start_from_a_model(recipe, tmp_path):
    first = ending.train(recipe(steps=2), device="cpu")
    ending.save_model(first, tmp_path / "first.ending")
    path = recipe(steps=1)
    path.write_text('start = "first.ending"' + path.read_text().replace("0.01", "1e-9"))
    second = ending.train(path, device="cpu")
    assert second.lineage[-1].parent == first.id
    assert torch.equal(second.network.decoder.output.weight, first.network.decoder.output.weight)


def test_unmarked_tissue_teaches_nothing_in_an_incomplete_folder(recipe):
    parsed = read_recipe(recipe(complete="false"))
    folders = [read_folder(parsed.folders[1], parsed)] * 2
    torch.manual_seed(0)
    batch = Batches(folders, parsed).draw(4, CPU)
    targets = batch.targets
    unmarked = targets.foreground == 0
    assert unmarked.any() and not unmarked.all()
    assert not targets.foreground_weight[unmarked].any()
    assert not targets.centre_weight[unmarked].any()
    assert (batch.pixel_channel != BACKGROUND).all()


def test_two_views_of_a_place_have_targets_that_agree(recipe):
    parsed = read_recipe(recipe())
    torch.manual_seed(0)
    batch = Batches([read_folder(parsed.folders[0], parsed)] * 2, parsed).draw(32, CPU)
    targets = batch.targets
    maps = torch.cat(
        [targets.centre.logit(0.01), targets.foreground.logit(0.01), targets.offset], 1
    )
    misaligned = batch._replace(shift=batch.shift + 3)
    assert map_disagreement(maps, batch) < map_disagreement(maps, misaligned) / 8
    first, second = same_nuclei(batch)
    assert len(first) > len(batch.nucleus_id) / 3
    assert (batch.nuclei.image[first] + 1 == batch.nuclei.image[second]).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch = 4", "bacth = 4", "schedule.bacth"),
        ("batch = 4", "batch = ", "not valid TOML"),
        ('"points"', '"pints"', "does not exist"),
        (', stromal = "other"', "", "lacks: stromal"),
        ("test_convnext", "no_such_encoder", "no_such_encoder"),
        ("decoder_width = 16", "levels = [2, 1, 0]", "do not have the shapes"),
    ],
)
def test_a_faulty_recipe_is_explained(recipe, old, new, message):
    path = recipe()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ending.EndingError, match=message):
        ending.train(path)
