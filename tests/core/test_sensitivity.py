from dataclasses import replace

import numpy as np
import pytest

import napari_ending as ending
from napari_ending.core.learning.quick.fitting import fit_heads
from napari_ending.core.model.class_edits import set_sensitivity
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.runtime.errors import EndingError


@pytest.mark.parametrize("name", ["lymphocyte", "stromal"])
def test_more_sensitivity_only_adds_calls(taught, name):
    nuclei, channel = taught.reference[taught.reference.held_out], taught.channel_of(name)
    models = [set_sensitivity(taught, {name: value}) for value in (-4, -1, 0, 1, 4)]
    calls = np.array([model.heads.classify(nuclei).channel for model in models])
    is_called = calls == channel
    assert (is_called[1:] >= is_called[:-1]).all() and (np.diff(is_called.sum(1)) > 0).all()
    assert np.array_equal(calls[2], taught.heads.classify(nuclei).channel)
    if name in taught.base_classes:
        background = [model.heads.probabilities(nuclei)[:, BACKGROUND] for model in models]
        assert all(np.allclose(one, background[2]) for one in background)
    assert np.allclose(models[0].heads.probabilities(nuclei).sum(1), 1, atol=1e-5)
    assert len({model.id for model in models}) == 5 and models[2].id == taught.id


def test_sensitivity_is_saved_and_outlives_learning_and_class_edits(
    taught, patch, clicks, tmp_path
):
    chosen = set_sensitivity(taught, {"Lymphocyte": -1.5, "stromal": 1})
    ending.save_model(chosen, tmp_path / "m.ending")
    assert ending.load_model(tmp_path / "m.ending").id == chosen.id
    assert replace(chosen, heads=fit_heads(chosen)).id == chosen.id

    extra = [(*clicks[0][:2], "plasma cell")]
    learnt = ending.learn(chosen, patch, extra, mpp=0.5, device="cpu")
    edited = ending.remove_class(learnt, "epithelial")
    assert edited.sensitivity == {"stromal": 1, "lymphocyte": -1.5, "plasma cell": 0}
    for value in (4.5, float("nan")):
        with pytest.raises(EndingError, match="-4 to 4"):
            set_sensitivity(taught, {"stromal": value})
