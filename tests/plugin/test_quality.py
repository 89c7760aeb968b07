"""The verdict in the panel, left-out areas on the canvas, and counting an image anyway."""

import cv2
import numpy as np
from PIL import Image

from tests.helpers import read_csv


def test_verdicts_are_shown_and_exports_honour_them(user, tile, patch, tmp_path):
    soft = cv2.GaussianBlur(patch, (0, 0), 4)
    Image.fromarray(soft).save(tile.with_name("a-soft.png"))
    Image.fromarray(np.hstack([patch, soft])).save(tile.with_name("half.png"))
    panel, out = user.widget.images.quality, tmp_path / "out"

    def export():
        user.app.exporting.nuclei(out, every_image=False)
        user.settle()
        return [row["count"] for row in read_csv(out / "cohort.csv")]

    user.open(tile.parent)
    assert "unusable: out of focus" in panel.verdict.text()
    assert export() == [""] and "Count it anyway" in user.notice
    panel.insist.click()
    user.settle()
    assert sum(map(int, export())) > 10 and panel.insist.isChecked()
    assert "Left out" not in user.viewer.layers

    user.app.image_list.turn(1)
    user.settle()
    assert "blurred" in panel.verdict.text() and not panel.insist.isVisible()
    shaded = user.viewer.layers["Left out"].data[..., 3] > 0
    assert shaded[:, 11:].all() and not shaded[:, :9].any()

    user.app.image_list.turn(1)
    user.settle()
    assert panel.verdict.text() == "Image quality is fine."
    assert "Left out" not in user.viewer.layers
