"""An unusable image teaches nothing and is in no review, unless the user insists."""

import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import napari_ending as ending
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.quality.gauge import ANSWERS
from napari_ending.core.images.quality.screening import may_be_unusable
from napari_ending.core.images.surface import Surface
from napari_ending.core.images.tiling import Grid, Tile
from napari_ending.core.images.tissue import TissueMap
from napari_ending.core.inference.detector import detecting
from napari_ending.core.nuclei.labels import Label
from tests.cli.test_commands import run
from tests.core.test_project_exports import project_of


@pytest.fixture
def swapped(patch, tile):
    """Beside `tile`, with red and blue swapped."""
    path = tile.with_name("swapped.png")
    Image.fromarray(patch[..., ::-1]).save(path)
    return path


def test_its_tissue_is_not_sampled_and_its_labels_are_refused(
    two_class_model, taught, swapped, label_folder, tmp_path
):
    beside = ending.learn(two_class_model, swapped.parent, label_folder, mpp=0.5, device="cpu")
    assert set(beside.memory.image) == set(taught.memory.image)

    (label_folder / "tile.csv").rename(label_folder / "swapped.csv")
    output = tmp_path / "new.ending"
    command = "learn", swapped, "--labels", label_folder, "--mpp", 0.5, "-o", output
    said = run(*command, status=1)
    assert "swapped.png has labels but is unusable: not H&E" in said and not output.exists()
    run(*command, "--include-unusable")
    assert "lymphocyte" in ending.load_model(output).class_names


def test_a_project_learns_its_labels_only_once_the_user_insists(model, swapped, clicks, tmp_path):
    labels = [Label(*click) for click in clicks]
    project = project_of(tmp_path / "project", model, swapped, labels)
    with closing(project), detecting(model.network, "cpu") as detector:
        with pytest.raises(ending.UnusableImage, match="Count it anyway"):
            project.snapshot().learn(detector)
        project.images.insist(project.images.all()[0], True)
        assert "lymphocyte" in project.snapshot().learn(detector).class_names


def test_a_review_leaves_it_out_and_says_so(model, tile, swapped, label_folder, tmp_path, caplog):
    renamed = ending.restyle_class(model, "inflammatory", new_name="lymphocyte")
    (label_folder / "tile.csv").rename(label_folder / "swapped.csv")

    def review(images, **options):
        page = ending.review(model, renamed, images, tmp_path, mpp=0.5, pictures=False, **options)
        figures = json.loads(page.with_suffix(".json").read_text())
        labels = sum(scores["labels"] for scores in figures["scores"]["classes"])
        return figures["changes"]["same"], labels, page.read_text().count("1 unusable image")

    alone, _, _ = review(tile)
    assert review([swapped, tile], labels=label_folder) == (alone, 0, 2)
    assert "swapped.png was left out: not H&E" in caplog.text
    _, labels, mentions = review(swapped, labels=label_folder, include_unusable=True)
    assert labels > 10 and not mentions


@given(st.integers(0, 1000), st.floats(0.5, 1), st.integers(1, 4))
def test_screening_lets_no_unusable_image_through(patch, seed, flawed_share, flaw):
    grid, chance = Grid(open_slide(patch, 0.5), 0.5), np.random.default_rng(seed)
    stained, is_flawed = chance.integers(0, 256, (8, 10)), chance.random((8, 10)) < flawed_share
    votes = chance.dirichlet(np.ones(ANSWERS)) * 10 + 100 * (np.arange(ANSWERS) == 3)
    surface = Surface(stained.astype("u1"), (is_flawed * flaw).astype("u1"), votes)
    verdict = TissueMap(grid, {Tile(0, 0): surface}).verdict
    assert may_be_unusable(grid, [surface]) >= verdict.is_unusable
