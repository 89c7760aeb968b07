"""Nothing of the user's is overwritten, and cohort.csv covers all that is finished."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import napari_ending as ending
from napari_ending.core.batch import predict_batch
from napari_ending.core.runtime.own_files import MARKS, NotOurFile, writing
from tests.cli.test_commands import run
from tests.helpers import read_csv, write_pyramid


@pytest.fixture
def images(patch, tmp_path):
    """Six small ones, with pixel sizes of their own."""
    pieces = [patch[:128, 30 * index :][:, :128] for index in range(6)]
    return [write_pyramid(tmp_path / f"{i}.tif", piece, levels=1) for i, piece in enumerate(pieces)]


def in_cohort(folder, name="cohort.csv"):
    return {row["image"] for row in read_csv(folder / name)}


def predict_with_others(images, folder, barrier):
    barrier.wait()
    outcomes = predict_batch(ending.load_model(), images, folder, device="cpu")
    assert all(outcome.result.tallies for outcome in outcomes)


def test_simultaneous_runs_leave_one_whole_table(processes, images, tmp_path):
    out, barrier = tmp_path / "out", processes.Barrier(3)
    shares = images[:3], images[3:], images[1:5]
    runs = [processes.Process(target=predict_with_others, args=(s, out, barrier)) for s in shares]
    for process in runs:
        process.start()
    for process in runs:
        process.join()
    assert [process.exitcode for process in runs] == [0, 0, 0]
    assert in_cohort(out) == set("012345")
    assert [path.name for path in out.glob("cohort*")] == ["cohort.csv"]


def test_a_failed_or_cancelled_run_loses_no_finished_image(model, images, tmp_path):
    out = tmp_path / "out"
    run("predict", images[0], "-o", out)
    (tmp_path / "junk.png").write_bytes(b"junk")
    run("predict", tmp_path / "junk.png", "-o", out, status=1)
    assert in_cohort(out) == {"0"}

    def cancel_the_redoing(activity, _):
        if "0.tif" in activity:
            raise ending.Cancelled

    with pytest.raises(ending.Cancelled):
        predict_batch(model, images[1::-1], out, force_mpp=0.45, progress=cancel_the_redoing)
    sizes = {row["image"]: row["mpp"] for row in read_csv(out / "cohort.csv")}
    assert sizes == {"0": "0.5", "1": "0.45"}


@pytest.mark.parametrize("suffix", [".nuclei.csv", ".geojson", ".counts.csv"])
def test_an_edited_result_is_never_replaced(images, tmp_path, suffix):
    out = tmp_path / "out"
    run("predict", images[0], "-o", out)
    edited = out / f"0{suffix}"
    edited.write_bytes(edited.read_bytes().replace(b"stromal", b"Stromal", 1))
    before = {path: path.read_bytes() for path in out.glob("*.*") if path.is_file()}
    assert "was kept" in run("predict", images[0], "-o", out, "--force-mpp", 0.45, status=1)
    assert before == {path: path.read_bytes() for path in before}


def test_the_table_goes_beside_one_that_was_edited(images, tmp_path):
    out = tmp_path / "out"
    run("predict", images[0], "-o", out)
    edited = (out / "cohort.csv").read_bytes() + b"mine\r\n"
    (out / "cohort.csv").write_bytes(edited)
    for image in images[1:3]:
        assert "cohort 2.csv" in run("predict", image, "-o", out)
    assert (out / "cohort.csv").read_bytes() == edited
    assert in_cohort(out, "cohort 2.csv") == {"0", "1", "2"}


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    path = tmp_path / "figure.svg"
    with pytest.raises(NotOurFile), writing(path) as scratch:
        scratch.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"


def test_the_first_releases_results_are_redone_unless_edited(images, tmp_path):
    out = tmp_path / "out"
    run("predict", *images[:2], "-o", out)
    shutil.rmtree(out / MARKS)
    for record in out.glob(".finished/*.json"):
        fields = json.loads(record.read_text()) | {"inputs": "older"}
        record.write_text(json.dumps({k: v for k, v in fields.items() if k != "verdict"}))
    lines = (out / "cohort.csv").read_bytes().splitlines()
    (out / "cohort.csv").write_bytes(b"\n".join(line.rsplit(b",", 3)[0] for line in lines))
    os.utime(out / "1.nuclei.csv", (4e9, 4e9))

    assert "1.nuclei.csv is not an earlier" in run("predict", *images[:2], "-o", out, status=1)
    quality = {row["image"]: row["quality"] for row in read_csv(out / "cohort.csv")}
    assert quality["0"] == "ok" and quality["1"].startswith("not judged")


def test_learn_replaces_only_its_start_and_its_own_result(taught, tile, label_folder, tmp_path):
    def learn(output, *words, labels=label_folder, status=0):
        words = tile, "--labels", labels, "--mpp", 0.5, "-o", output, *words
        return run("learn", *words, status=status)

    ending.save_model(taught, theirs := tmp_path / "theirs.ending")
    for path in (tile, theirs):
        before = path.read_bytes()
        assert "was kept" in learn(path, status=1)
        assert "was kept" in run("train", "recipe.toml", "-o", path, status=1)
        assert path.read_bytes() == before
    learn(theirs, "--model", theirs)

    learn(ours := tmp_path / "ours.ending")
    other_labels = shutil.copytree(label_folder, tmp_path / "other")
    assert "was kept" in learn(ours, labels=other_labels, status=1)
    with (label_folder / "tile.csv").open("a") as file:
        file.write("20,20,plasma\n")
    learn(ours)
    assert "plasma" in ending.load_model(ours).class_names


def test_the_advice_to_give_a_pixel_size_changes_no_right_result(images, patch, tmp_path):
    out, untagged = tmp_path / "out", tmp_path / "untagged.png"
    Image.fromarray(np.kron(patch[:128, :128], np.ones((2, 2, 1), np.uint8))).save(untagged)
    assert "--mpp 0.25" in run("predict", images[0], untagged, "-o", out, status=1)
    right = read_csv(out / "0.nuclei.csv")
    run("predict", images[0], untagged, "-o", out, "--mpp", 0.25)
    assert read_csv(out / "0.nuclei.csv") == right
    sizes = {row["image"]: row["mpp"] for row in read_csv(out / "cohort.csv")}
    assert sizes == {"0": "0.5", "untagged": "0.25"}
