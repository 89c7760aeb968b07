import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import tifffile
from PIL import Image
from typer.testing import CliRunner

import napari_ending as ending
from napari_ending.cli import app
from napari_ending.core import batch
from tests.helpers import read_csv, write_pyramid


def run(*words, status=0):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_help_and_plugin_discovery_import_no_torch():
    code = (
        "import sys, npe2, napari_ending.cli, napari_ending.plugin.file_io;"
        "npe2.PluginManifest.from_distribution('napari-ending');"
        "assert 'torch' not in sys.modules; napari_ending.cli.app(['--help'])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(
        name in done.stdout for name in ["demo", "predict", "learn", "review", "train", "info"]
    )


def test_learn_predict_review_and_info(tile, label_folder, tmp_path):
    new, out = tmp_path / "new.ending", tmp_path / "out"
    assert "Running on" in run(
        "learn", tile.parent, "--labels", label_folder, "-o", new, "--mpp", 0.5
    )
    assert "Added lymphocyte (20 labels in all)" in run("info", new)
    run("predict", tile, "-o", out, "--model", new, "--mpp", 0.5, "--device", "cpu")
    found = sum(row["class"] == "lymphocyte" for row in read_csv(out / "tile.nuclei.csv"))
    run("review", tile, "--after", new, "--labels", label_folder, "-o", out, "--mpp", 0.5)
    transitions = json.loads((out / "report.json").read_text())["transitions"]
    assert sum(row["lymphocyte"] for row in transitions.values()) == found > 40


def test_the_readmes_python_example_runs(request, tmp_path, monkeypatch):
    root = request.config.rootpath
    shutil.copytree(root / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (root / "README.md").read_text("utf-8"), re.S)[1], {})
    assert "lymphocyte" in ending.load_model(next(tmp_path.glob("*.ending"))).class_names


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "--mpp"),
        (["--mpp", 1000], "between 0.05 and 2"),
        (["--mpp", 0.5, "--model", "gone.ending"], "gone.ending does not exist"),
        (["--mpp", 0.5, "--device", "tpu"], 'no device "tpu"'),
    ],
)
def test_mistakes_get_one_plain_message_and_no_result(tile, tmp_path, words, message):
    assert message in run("predict", tile, "-o", tmp_path / "out", *words, status=1)
    assert not list(tmp_path.glob("out/tile*"))


def test_the_destination_is_checked_before_any_work(tile, label_folder):
    assert "Nothing can be written" in run("predict", tile, "-o", tile / "out", status=1)
    assert "is a folder" in run(
        "learn", tile, "--labels", label_folder, "-o", label_folder, status=1
    )


def test_results_never_replace_a_label_file(tile):
    labels = tile.with_suffix(".geojson")
    labels.write_text("[]")
    assert "was kept" in run("predict", tile, "-o", tile.parent, "--mpp", 0.5, status=1)
    assert labels.read_text() == "[]"


def test_a_later_run_keeps_the_results_of_a_namesake(tile, patch, tmp_path):
    Image.fromarray(patch[::-1]).save(tmp_path / "tile.png")
    run("predict", tile, "-o", tmp_path / "out", "--mpp", 0.5)
    words = "predict", tmp_path / "tile.png", "-o", tmp_path / "out", "--mpp", 0.5
    assert "another image called tile" in run(*words, status=1)


def test_a_cohort_skips_bad_slides_and_keeps_namesakes_apart(tile, patch, tmp_path):
    Image.fromarray(patch[:128]).save(tile.with_suffix(".tif"))
    Image.new("RGB", (99, 99), "white").save(tile.with_name("glass.png"))
    tile.with_name("junk.svs").write_bytes(b"junk")
    big = np.full((5120, 5120, 3), 240, np.uint8)
    big[:256, :320] = big[2304:2560, 2304:2624] = patch
    corrupt = write_pyramid(tile.with_name("corrupt.ome.tif"), big)
    with tifffile.TiffFile(corrupt) as tiff:
        offset = tiff.pages[0].dataoffsets[9 * 20 + 9]
    with corrupt.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(4000))

    out = tmp_path / "out"
    output = run("predict", tile.parent, "-o", out, "--mpp", 0.5, status=1)
    assert "junk.svs cannot be read" in output and "is damaged" in output
    assert not [*out.glob("junk*"), *out.glob("*.partial")]
    totals = dict.fromkeys(["corrupt", "glass", "tile.png", "tile.tif"], 0)
    for row in read_csv(out / "cohort.csv"):
        totals[row["image"]] += int(row["count"])
    assert totals == {name: len(read_csv(out / f"{name}.nuclei.csv")) for name in totals}
    assert 0 == totals["glass"] < totals["tile.tif"] < totals["tile.png"]
    assert json.loads((out / "glass.geojson").read_text())["features"] == []


def test_a_second_run_redoes_only_what_differs(tile, patch, taught, tmp_path):
    out, table = tmp_path / "out", tmp_path / "out" / "tile.nuclei.csv"
    ending.save_model(taught, tmp_path / "m.ending")

    def is_redone(*words):
        os.utime(table, (1, 1))
        run("predict", tile, "-o", out, *words)
        return table.stat().st_mtime != 1

    run("predict", tile, "-o", out, "--mpp", 0.5)
    assert not is_redone("--mpp", 0.5)
    assert is_redone("--mpp", 0.45)
    assert is_redone("--mpp", 0.45, "--model", tmp_path / "m.ending")
    assert is_redone("--mpp", 0.45)
    Image.fromarray(patch[::-1]).save(tile)
    assert is_redone("--mpp", 0.45)
    (out / "tile.geojson").unlink()
    assert is_redone("--mpp", 0.45)


def test_regions_limit_the_run_and_are_counted(tile, tmp_path):
    ring = [[0, 0], [150, 0], [150, 200], [0, 200], [0, 0]]
    (tmp_path / "tile.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    run("predict", tile, "-o", tmp_path / "out", "--mpp", 0.5, "--regions", tmp_path)
    rows, counts = (read_csv(tmp_path / "out" / name) for name in ("tile.nuclei.csv", "cohort.csv"))
    assert max(float(row["x"]) for row in rows) <= 150
    assert sum(int(row["count"]) for row in counts if row["region"]) == len(rows) > 20


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_cluster_gives_the_local_results_though_a_worker_is_killed(tile, patch, tmp_path):
    import distributed

    for index in range(8):
        Image.fromarray(np.roll(patch, 30 * index, 1)).save(tile.with_name(f"{index}.png"))
    local, remote, killed = tmp_path / "local", tmp_path / "remote", []
    run("predict", tile.parent, "-o", local, "--mpp", 0.5)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:

        def kill_midway():
            deadline = time.monotonic() + 120
            while len(list(remote.glob("*.geojson"))) < 2 and time.monotonic() < deadline:
                time.sleep(0.005)
            os.kill(cluster.workers[0].pid, signal.SIGKILL)
            killed.append(len(list(remote.glob("*.geojson"))))

        killer = threading.Thread(target=kill_midway)
        killer.start()
        run(
            "predict",
            tile.parent,
            "-o",
            remote,
            "--mpp",
            0.5,
            "--scheduler",
            cluster.scheduler_address,
        )
        killer.join()
    assert 2 <= killed[0] < 9
    assert read_csv(remote / "cohort.csv") == read_csv(local / "cohort.csv")


@pytest.fixture
def cluster_here():
    """A cluster in this process, which gives up on a task when its first worker is lost."""
    import distributed

    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"allowed_failures": 0},
    ) as cluster:
        yield cluster


@pytest.mark.parametrize("fate", ["kills its worker", "is cancelled"])
def test_an_image_lost_on_a_cluster_fails_alone(fate, cluster_here, tile, tmp_path, monkeypatch):
    import distributed

    predict_to_files = batch._predict_to_files

    def predict_or_fail(job, *others):
        if job.name != "bad":
            return predict_to_files(job, *others)
        worker, key = distributed.get_worker(), distributed.get_worker().get_current_task()
        if fate == "is cancelled":
            with distributed.Client(cluster_here.scheduler_address, set_as_default=False) as other:
                other.cancel(distributed.Future(key, other), force=True)
        else:
            worker.loop.add_callback(worker.batched_stream.abort)
            cluster_here.scale(len(cluster_here.worker_spec) + 1)
        return time.sleep(0.1)

    monkeypatch.setattr(batch, "_predict_to_files", predict_or_fail)
    shutil.copy(tile, tile.with_name("bad.png"))
    out, address = tmp_path / "out", cluster_here.scheduler_address
    said = run("predict", tile.parent, "-o", out, "--mpp", 0.5, "--scheduler", address, status=1)
    assert "bad.png failed on the cluster" in said
    assert {row["image"] for row in read_csv(out / "cohort.csv")} == {"tile"}


@pytest.mark.usefixtures("brief_training")
def test_a_deep_step_from_a_mask_and_its_review(tile, tmp_path):
    labels, new = tmp_path / "masks", tmp_path / "deep.ending"
    labels.mkdir()
    y, x = np.indices((256, 320))
    Image.fromarray(np.hypot(x - 100, y - 90) < 20).convert("L").save(labels / "tile.cell.png")
    common = (tile, "--labels", labels, "--mpp", 0.5)
    said = run("learn", *common, "--deep", "--minutes", 0.01, "--fully-labelled", "-o", new)
    assert "Deep step that added cell (1 label," in said
    assert ending.load_model(new).network.fingerprint != ending.load_model().network.fingerprint
    run("review", *common, "--after", new, "-o", tmp_path)
    assert "trained the network in a deep step" in (tmp_path / "report.html").read_text("utf-8")
    assert "--deep" in run("learn", *common, "--minutes", 1, "-o", new, status=2)
