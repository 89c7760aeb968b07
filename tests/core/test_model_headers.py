"""Model files whose checksum is right, and whose contents are not."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

import napari_ending as ending
from napari_ending.core.model import file as model_file
from napari_ending.core.model.file import BUNDLED_MODEL


def rewritten(path: Path, header=lambda header: None, tensors=lambda tensors: None) -> Path:
    with safetensors.safe_open(BUNDLED_MODEL, "pt") as file:
        fields = json.loads(file.metadata()["napari-ending"])
    stored = safetensors.torch.load_file(BUNDLED_MODEL)
    header(fields)
    tensors(stored)
    text = json.dumps(fields)
    metadata = {"napari-ending": text, "checksum": model_file._checksum(text, stored)}
    safetensors.torch.save_file(stored, path, metadata)
    return path


def test_a_model_that_is_only_rewritten_opens(model, tmp_path):
    assert ending.load_model(rewritten(tmp_path / "m.ending")).id == model.id


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("mpp", 1e-6, "mpp"),
        ("mpp", 1e6, "mpp"),
        ("mpp", float("nan"), "mpp"),
        ("context_window", 4, "must be odd"),
        ("context_window", -1, "context_window"),
        ("aspp_rates", [0, 1], "aspp_rates"),
        ("aspp_rates", [1, 10**6], "aspp_rates"),
        ("decoder_width", 10**9, "decoder_width"),
        ("decoder_width", 63, "state_dict"),
        ("levels", [0, 1, 50], "damaged"),
        ("encoder", "hf-hub:someone/model", "encoder"),
        ("encoder", "no_such_encoder", "no_such_encoder"),
        ("encoder", "convnext_xxlarge", "far larger network"),
    ],
)
def test_an_impossible_network_is_refused_by_name(field, value, cause, tmp_path):
    path = rewritten(tmp_path / "m.ending", lambda header: header["network"].update({field: value}))
    with pytest.raises(ending.EndingError, match=r"m\.ending") as refusal:
        ending.load_model(path)
    assert cause in str(refusal.value) and len(str(refusal.value)) < 600


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("heads.first", lambda t: t[:, :-1]),
        ("heads.first", lambda t: t * torch.nan),
        ("heads.first_channel", lambda t: t + 100),
        ("reference.context", lambda t: t[1:]),
        ("reference.base_class", lambda t: t + 100),
        ("memory.prototypes", lambda t: t[:, :5]),
        ("memory.channel", lambda t: t.float()),
    ],
)
def test_tensors_that_do_not_fit_are_refused_by_name(name, change, tmp_path):
    def spoil(tensors):
        tensors[name] = change(tensors[name]).contiguous()

    with pytest.raises(ending.EndingError, match=r"m\.ending is damaged"):
        ending.load_model(rewritten(tmp_path / "m.ending", tensors=spoil))


@pytest.mark.parametrize(("header_bytes", "file_bytes"), [(8, 2 * 10**9), (9 * 10**7, 10**8)])
def test_a_huge_file_is_refused_unread(header_bytes, file_bytes, tmp_path):
    with (tmp_path / "m.ending").open("wb") as file:
        file.write(header_bytes.to_bytes(8, "little"))
        file.truncate(file_bytes)
    with pytest.raises(ending.EndingError, match="too large for a model"):
        ending.load_model(tmp_path / "m.ending")
