import pytest
import torch

from napari_ending.core.inference import device_choice


@pytest.fixture
def _old_driver(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(device_choice, "what_to_install", lambda _: "Update NVIDIA's driver.")


def test_an_old_driver_and_a_dense_screen(_old_driver, user, tile, monkeypatch):
    status = user.widget.learning.status
    assert status.text().endswith("on the CPU (GPU not used)")
    assert user.notice == "Update NVIDIA's driver." and "Update NVIDIA" in status.toolTip()

    user.open(tile)
    layer, pictures = user.viewer.layers["Old classes"], []
    for density in (1, 2):
        monkeypatch.setattr(user.surface, "devicePixelRatioF", lambda d=density: d)
        user.viewer.scene.camera.zoom *= 1.0001
        user.settle()
        far_corner = layer.data_to_world(layer.data.shape[:2])
        pictures.append((layer.data.shape[1], user.inked("Old classes"), far_corner))
    (width, ink, corner), (dense_width, dense_ink, dense_corner) = pictures
    assert dense_width == pytest.approx(2 * width, abs=2)
    assert dense_ink > 3 * ink, "lines are to look no thinner"
    assert dense_corner == pytest.approx(corner, abs=1)
