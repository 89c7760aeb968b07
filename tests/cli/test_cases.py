"""`predict --cases`, and what `review` may say and show."""

import json
import shutil

import napari_ending as ending
from tests.cli.test_commands import run
from tests.helpers import read_csv


def test_cases_are_summed_even_if_an_image_fails(tile, tmp_path):
    shutil.copy(tile, tile.with_name("twin.png"))
    tile.with_name("junk.png").write_bytes(b"junk")
    out, sheet = tmp_path / "out", tmp_path / "sheet.csv"
    words = "predict", tile.parent, "-o", out, "--mpp", 0.5, "--cases", sheet

    sheet.write_text("image,case,group\ntile,A,treated\njunk,B,control\n")
    assert "twin" in run(*words, status=1)
    assert not out.exists()

    sheet.write_text(sheet.read_text() + "twin.png,A,treated\n")
    assert "cases.csv" in run(*words, status=1)
    counts = {(row["case"], row["class"]): row["count"] for row in read_csv(out / "cases.csv")}
    nuclei = [row["class"] for row in read_csv(out / "tile.nuclei.csv")]
    assert counts["A", "epithelial"] == str(2 * nuclei.count("epithelial"))
    assert counts["B", "epithelial"] == ""
    assert (out / "cases.svg").exists()


def test_review_gives_f1_and_pictures_only_when_it_may(taught, tile, label_folder, tmp_path):
    ending.save_model(taught, tmp_path / "m.ending")
    (tmp_path / "sheet.csv").write_text("image,case\ntile,A\n")

    def review(*words):
        common = tile, "--after", tmp_path / "m.ending", "--labels", label_folder, "--mpp", 0.5
        said = run("review", *common, "-o", tmp_path, *words)
        has_f1 = any(
            json.loads((tmp_path / "report.json").read_text())["mean_f1"]["after"].values()
        )
        has_pictures = "data:image" in (tmp_path / "report.html").read_text("utf-8")
        return has_f1, has_pictures, "--no-pictures" in said

    assert review() == (False, True, True)
    words = "--fully-labelled", "--no-pictures", "--cases", tmp_path / "sheet.csv"
    assert review(*words) == (True, False, False)
