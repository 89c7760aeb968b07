"""Files of every released format open whole. The fixtures are never made again.

They hold a toy network, trained on model-labelled nuclei of the sample tissue.
"""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

import napari_ending as ending
from napari_ending.core.project.project import Project
from napari_ending.core.scanner import scanning

FORMAT_1 = Path(__file__).parent.parent / "fixtures" / "format-1"


def test_a_model_of_format_1():
    model = ending.load_model(FORMAT_1 / "model.ending")
    assert (model.id, model.class_names) == ("m9c4d2a65cfa", ["epithelial", "other", "lymphocyte"])
    assert len(model.memory.labelled) == 10
    found = ending.predict(model, next(FORMAT_1.glob("project/images/*")), mpp=0.5)
    assert found.counts["lymphocyte"] == pytest.approx(46, abs=2)


def test_a_project_of_format_1(tmp_path):
    with closing(Project(shutil.copytree(FORMAT_1 / "project", tmp_path / "project"))) as project:
        assert [project.versions.model(n).id for n in (1, 2)] == ["m0c8d2cf5dba", "m9c4d2a65cfa"]
        assert project.labels.tally() == {"lymphocyte": 10}
        assert len(project.labels.deleted_ids()) == 1
        assert [(r.name, r.shape.area) for r in project.regions(1)] == [("left", 80 * 128)]
        assert not project.has_unlearnt_labels
        snapshot = project.snapshot()
        with scanning(snapshot.model.network) as scanner:
            assert len(snapshot.learn(scanner).memory.labelled) == 10
