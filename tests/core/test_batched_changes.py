import pytest

from napari_ending import Cancelled
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.project import Change, Project


def test_a_cancelled_undo_of_many_labels_changes_nothing(tmp_path, tile, model):
    project = Project(tmp_path / "project", model)
    (entry,) = project.images.add([ImageEntry.of_file(tile)])
    old = project.add_labels(entry.id, [Label(x, 1, "stromal") for x in range(1200)])
    edit = project.add_labels(entry.id, [Label(x, 1, "epithelial") for x in range(900)], old.added)
    undo, rejected = {entry.id: Change(edit.inverse())}, project.labels.rejected(entry.id)

    def cancel_halfway(activity, fraction):
        if fraction > 0.5:
            assert project.labels.tally() == {"stromal": 1000}
            raise Cancelled

    with pytest.raises(Cancelled):
        project.apply_in_batches(undo, False, cancel_halfway)
    assert project.labels.tally() == {"epithelial": 900}
    assert project.labels.rejected(entry.id) == rejected
    project.apply_in_batches(undo, False, lambda *_: None)
    assert project.labels.tally() == {"stromal": 1200}
    project.close()
