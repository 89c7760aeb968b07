"""Windows, set-up and clusters, imitated: the real code, with the platform's answers faked."""

import importlib.util
import io
import os
import pickle
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

import napari_ending as ending
from napari_ending.cli import app
from napari_ending.core.batch import predict_batch
from napari_ending.core.images.paths import distinct_names
from napari_ending.core.project import recent_projects
from napari_ending.core.runtime.dask_worker import share_of_cores
from napari_ending.core.runtime.files import check_writable
from tests.helpers import read_csv


def test_a_folder_that_refuses_is_asked_once(tmp_path, monkeypatch):
    asked = []

    def refuse(path, *_, **__):
        asked.append(path)
        assert len(asked) < 5
        raise PermissionError(13, "Access is denied")

    recent_projects.new_unnamed_folder()
    with monkeypatch.context() as denied:
        denied.setattr(os, "open", refuse)
        denied.setattr(sys.modules["tempfile"], "_os", None)
        with pytest.raises(ending.EndingError, match="Access is denied"):
            check_writable(tmp_path)
        denied.setattr(os, "mkdir", refuse)
        with pytest.raises(PermissionError):
            recent_projects.new_unnamed_folder()
    assert len(asked) == 2


def test_namesakes_on_two_drives_get_names_that_windows_allows():
    class OnWindows(PureWindowsPath):
        def absolute(self):
            return self

    paths = map(OnWindows, [r"C:\he\a.png", r"D:\he\a.png", r"\\lab\scans\a.png", r"C:\b.png"])
    assert distinct_names(list(paths)) == ["C_he_a.png", "D_he_a.png", "lab_scans_a.png", "b"]


def test_the_counts_are_kept_when_excel_has_the_table_open(
    model, tile, tmp_path, monkeypatch, caplog
):
    replace = Path.replace

    def locked(source, target):
        if target.name == "cohort.csv":
            raise PermissionError(13, "The file is being used by another process")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", locked)
    (outcome,) = predict_batch(model, [tile], tmp_path, mpp=0.5, device="cpu")
    (spare,) = tmp_path.glob("cohort *.csv")
    counts = {row["class"]: int(row["count"]) for row in read_csv(spare)}
    assert counts == outcome.result.tallies[0].counts and spare.name in caplog.text


@pytest.mark.parametrize(("words", "said"), [("info", "0.5 um/px"), ("predict --help", " um")])
def test_output_is_respelt_for_a_code_page_without_micro(words, said, monkeypatch):
    redirected = io.TextIOWrapper(io.BytesIO(), "cp932", write_through=True)
    monkeypatch.setattr(sys, "stdout", redirected)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it.
    app(words.split(), standalone_mode=False)
    assert said in redirected.buffer.getvalue().decode("cp932")


@pytest.fixture
def set_up(request, tmp_path, monkeypatch):
    """Runs the set-up script on a pretend system, and returns the commands that it gave."""
    spec = importlib.util.spec_from_file_location("run", request.config.rootpath / "scripts/run.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    commands = []
    monkeypatch.setattr(script.venv, "create", lambda *_, **__: None)
    monkeypatch.setattr(subprocess, "call", lambda words, **_: commands.append(words[1:]))

    def run(system, driver_says):
        answer = subprocess.CompletedProcess([], 0, driver_says)
        monkeypatch.setattr(subprocess, "run", lambda *_, **__: answer)
        monkeypatch.setattr(script.platform, "system", lambda: system)
        script.install_project(tmp_path, "qt", [])
        return [" ".join(words) for words in commands]

    return run


@pytest.mark.parametrize(
    ("system", "driver_says", "build"),
    [
        ("Windows", "NVIDIA GeForce RTX 4060, 581.29, 8.9\n", "cu130"),
        ("Windows", "Quadro P2000, 537.13, 6.1\n", "cu126"),
        ("Windows", "", None),
        ("Linux", "NVIDIA GeForce RTX 4060, 581.29, 8.9\n", None),
    ],
)
def test_set_up_gets_torch_for_cuda_on_windows_with_a_driver(set_up, system, driver_says, build):
    *first, project = set_up(system, driver_says)
    assert project == "-m pip install --editable .[qt]"
    wanted = [f"{build} torch torchvision"] if build else []
    assert [command.rpartition("/")[2] for command in first] == wanted


def test_a_scheduler_is_sent_nothing_that_needs_this_package(model, tile, tmp_path, monkeypatch):
    import cloudpickle
    import distributed

    class WithoutThePackage(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith(("napari_ending", "torch"))
            return super().find_class(module, name)

    submit, sent = distributed.Client.submit, []

    def checked(client, *task, **options):
        own = [part for part in task if not isinstance(part, distributed.Future)]
        sent.append(WithoutThePackage(io.BytesIO(cloudpickle.dumps(own))).load())
        return submit(client, *task, **options)

    monkeypatch.setattr(distributed.Client, "submit", checked)
    options = {"processes": False, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, protocol="tcp", **options) as cluster:
        (outcome,) = predict_batch(
            model, [tile], tmp_path, mpp=0.5, scheduler=cluster.scheduler_address
        )
    assert len(sent) == 2 and outcome.result.tallies[0].counts["epithelial"] > 20


@pytest.mark.parametrize(("allowed", "threads"), [(32, 8), (6, 6)])
def test_a_worker_takes_its_share_of_the_cores(allowed, threads, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 32)
    monkeypatch.setattr("dask.system.cpu_count", lambda: allowed)
    workers = {"tcp://a:1": 1, "tcp://a:2": 3, "tcp://b:1": 16}
    assert share_of_cores("tcp://a:1", workers) == threads
