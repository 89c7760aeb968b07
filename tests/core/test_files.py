import errno
import os

import pytest

from napari_ending.core.runtime import files


def write_in_parts(path):
    with files.replacing(path) as scratch, files.flushing_early(scratch) as write:
        for number in range(100):
            write(b"%d," % number)


def test_a_fault_that_only_an_early_sync_hears_of_keeps_the_old_file(tmp_path, monkeypatch):
    def fail_once(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        raise OSError(errno.EIO, "Input/output error")

    path, fsync = tmp_path / "numbers", os.fsync
    monkeypatch.setattr(files, "_SYNC_BYTES", 50)
    write_in_parts(path)
    assert path.read_text() == "".join(f"{number}," for number in range(100))

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(OSError, match="numbers"):
        write_in_parts(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
