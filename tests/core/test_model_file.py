import json

import numpy as np
import pytest
import safetensors.torch
import torch

import napari_ending as ending
from napari_ending.core.model.file import BUNDLED_MODEL
from napari_ending.core.model.schema import FORMAT_VERSION


def test_a_saved_model_gives_identical_results(taught, patch, tmp_path):
    ending.save_model(taught, tmp_path / "ü 模型.ending")
    loaded = ending.load_model(tmp_path / "ü 模型.ending")
    before, after = (ending.predict(m, patch, mpp=0.5) for m in (taught, loaded))
    assert (loaded.id, loaded.classes, loaded.lineage) == (
        taught.id,
        taught.classes,
        taught.lineage,
    )
    assert np.array_equal(before.xy, after.xy)
    assert np.array_equal(before.confidence, after.confidence)


def test_the_bundled_model_is_small_and_in_half_precision(model):
    tensors = safetensors.torch.load_file(BUNDLED_MODEL)
    weights = [t for name, t in tensors.items() if name.startswith("network.") and t.ndim]
    assert BUNDLED_MODEL.stat().st_size < 10e6
    assert {t.dtype for t in weights} == {torch.float16}
    assert model.class_names == ["epithelial", "inflammatory", "stromal"]


def test_a_model_names_no_image(model, tile, label_folder, tmp_path):
    patient = tile.rename(tile.with_name("patient-4711.png"))
    taught = ending.learn(model, patient, label_folder / "tile.csv", mpp=0.5)
    ending.save_model(taught, tmp_path / "m.ending")
    data = (tmp_path / "m.ending").read_bytes()
    assert b"patient-4711" not in data
    assert tmp_path.name.encode() not in data


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-900] + bytes([data[-900] ^ 1]) + data[-899:],
        lambda data: data.replace(b"stromal", b"strumal"),
        lambda data: safetensors.torch.save({"a": torch.zeros(1)}),
    ],
    ids=["empty", "truncated", "flipped bit", "edited header", "other safetensors"],
)
def test_a_damaged_model_is_refused_by_name(damage, tmp_path):
    path = tmp_path / "mine.ending"
    path.write_bytes(damage(BUNDLED_MODEL.read_bytes()))
    with pytest.raises(ending.EndingError, match=r"mine\.ending"):
        ending.load_model(path)


def test_missing_and_newer_models_are_refused_by_name(tmp_path):
    path = tmp_path / "mine.ending"
    with pytest.raises(ending.EndingError, match=r"mine\.ending does not exist"):
        ending.load_model(path)
    header = json.dumps({"format_version": FORMAT_VERSION + 1})
    safetensors.torch.save_file({"a": torch.zeros(1)}, path, {"napari-ending": header})
    with pytest.raises(ending.EndingError, match=r"mine\.ending has format.*Upgrade"):
        ending.load_model(path)
