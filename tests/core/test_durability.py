"""Real processes, really killed, and really out of room."""

import os
import random
import signal
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
import torch

import napari_ending as ending
from napari_ending.core.inference.detector import detecting
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.project import Project

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX processes and limits")

_NOBODY = 65534


def make_project(folder, model, tile):
    with closing(Project(folder, model)) as project:
        project.images.set_mpp(project.images.add([ImageEntry.of_file(tile)]), 0.5)
    return folder


def work_forever(folder, activity, clicks, pipe):
    torch.set_num_threads(1)
    project = Project(folder)
    model = project.model
    pipe.send(None)
    while True:
        x, y, name = random.choice(clicks)
        pipe.send(project.add_labels(1, [Label(x, y, name)]).added[0])
        if activity == "step":
            snapshot = project.snapshot()
            with detecting(model.network, "cpu") as detector:
                project.add_step(snapshot, snapshot.learn(detector))
        elif activity == "version":
            project.use_model(model)
        elif activity == "save":
            ending.save_model(model, folder / "saved.ending")


def test_fifty_kills_lose_no_acknowledged_label(processes, model, tile, clicks, tmp_path):
    folder, acknowledged, chance = (
        make_project(tmp_path / "p", model, tile),
        set(),
        random.Random(0),
    )
    ending.save_model(model, folder / "saved.ending")
    for kill in range(50):
        activity = ["label", "step", "version", "save"][kill % 4]
        ours, theirs = processes.Pipe(duplex=False)
        child = processes.Process(target=work_forever, args=(folder, activity, clicks, theirs))
        child.start()
        theirs.close()
        ours.recv()
        with pytest.raises(ending.EndingError, match="another window"):
            Project(folder)
        time.sleep(chance.uniform(0, 0.4 if activity == "step" else 0.08))
        child.kill()
        child.join()
        assert child.exitcode == -signal.SIGKILL
        with suppress(EOFError):
            while True:
                acknowledged.add(ours.recv())
        with closing(Project(folder)) as project:
            assert acknowledged <= {label.id for label in project.labels.on(1)}
            assert project.model.network.fingerprint == model.network.fingerprint
            assert project.versions.current.number == len(project.versions.all())
        if activity == "save":
            assert ending.load_model(folder / "saved.ending").class_names[:3] == model.class_names
    assert len(acknowledged) > 50


def fill_the_disk(folder):
    import resource

    project, messages = Project(folder), []
    model = project.model
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((folder / "project.sqlite").stat().st_size,) * 2)
    project.add_labels(1, [Label(1, 1, "stromal")])
    for write in (
        lambda: project.add_labels(1, [Label(2, 2, "new")] * 5000),
        lambda: project.use_model(model),
    ):
        with pytest.raises(ending.EndingError) as caught:
            write()
        messages.append(str(caught.value))
    project.add_labels(1, [Label(3, 3, "stromal")])
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6,) * 2)
    with pytest.raises(OSError, match=r"saved\.ending"):
        ending.save_model(model, folder / "saved.ending")
    return messages


def test_a_full_disk_is_explained_and_damages_nothing(processes, model, tile, tmp_path):
    folder = make_project(tmp_path / "p", model, tile)
    ending.save_model(model, folder / "saved.ending")
    with processes.Pool(1) as pool:
        messages = pool.apply(fill_the_disk, [folder])
    assert all("full" in message and "not saved" in message for message in messages)
    with closing(Project(folder)) as project:
        assert project.labels.tally() == {"stromal": 2}
        assert project.classes == list(model.classes)
        assert len(project.versions.all()) == 1
    assert ending.load_model(folder / "saved.ending").id == model.id
    assert not list(folder.glob("*.partial"))


def open_without_rights(folder):
    if os.geteuid() == 0:
        os.seteuid(_NOBODY)
    with pytest.raises(ending.EndingError) as caught:
        Project(folder)
    return str(caught.value)


@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o777), (0o666, 0o555)])
def test_a_read_only_project_is_explained_and_untouched(
    processes, model, tile, file_mode, folder_mode
):
    with tempfile.TemporaryDirectory() as name:
        file = make_project(Path(name), model, tile) / "project.sqlite"
        before = file.read_bytes()
        file.chmod(file_mode)
        file.parent.chmod(folder_mode)
        with processes.Pool(1) as pool:
            assert "be written" in pool.apply(open_without_rights, [file.parent])
        assert file.read_bytes() == before
