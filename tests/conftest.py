"""Tests run on the sample tissue and the bundled model, with no other data."""

import multiprocessing

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import napari_ending as ending
from napari_ending.core.images import samples
from napari_ending.core.learning.deep.method import Method
from napari_ending.core.learning.deep.step import deep_step
from napari_ending.core.runtime.devices import available_devices
from tests.helpers import briefly_taught_outlines

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("NAPARI_ENDING_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def real_gpu():
    """Its name, for the tests that are marked `real_gpu`."""
    best = available_devices()[0]
    return best if best != "cpu" else pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def model():
    return ending.load_model()


@pytest.fixture(scope="session")
def nest():
    """The tumour nest at 0.5 µm/px: 750 pixels square."""
    return np.asarray(Image.open(samples.NEST).reduce(2))


@pytest.fixture(scope="session")
def patch(nest):
    """Tumour, lymphocytes and some stroma, at 0.5 µm/px."""
    return nest[420:676, 100:420].copy()


@pytest.fixture
def tile(patch, tmp_path):
    path = tmp_path / "images" / "tile.png"
    path.parent.mkdir()
    Image.fromarray(patch).save(path)
    return path


@pytest.fixture(scope="session")
def patch_nuclei(model, patch):
    return ending.predict(model, patch, mpp=0.5, device="cpu")


@pytest.fixture(scope="session")
def two_class_model(model):
    return ending.remove_class(model, "inflammatory")


@pytest.fixture(scope="session")
def clicks(patch_nuclei):
    """Twenty lymphocytes of the patch, model-labelled."""
    found = patch_nuclei[(patch_nuclei.classes == "inflammatory") & (patch_nuclei.confidence > 0.6)]
    chosen = np.random.default_rng(0).permutation(found.xy)[:20]
    return [(x, y, "lymphocyte") for x, y in chosen.tolist()]


@pytest.fixture(scope="session")
def taught(two_class_model, patch, clicks):
    return ending.learn(two_class_model, patch, clicks, mpp=0.5, device="cpu")


@pytest.fixture
def label_folder(clicks, tmp_path):
    folder = tmp_path / "labels"
    folder.mkdir()
    rows = "".join(f"{x},{y},{name}\n" for x, y, name in clicks)
    (folder / "tile.csv").write_text(f"x,y,class\n{rows}")
    return folder


@pytest.fixture(scope="session")
def small_samples(tmp_path_factory):
    """A corner of each sample tile, which has two of a deep step's squares."""
    paths = {name: tmp_path_factory.mktemp("sample") / "a.png" for name in ("NEST", "STROMA")}
    for name, path in paths.items():
        corner = Image.open(getattr(samples, name)).reduce(2).crop((0, 450, 352, 578))
        corner.save(path, dpi=(50_800, 50_800))
    return paths


@pytest.fixture
def brief_outlines():
    with briefly_taught_outlines():
        yield


@pytest.fixture
def brief_training(brief_outlines, small_samples, monkeypatch):
    """For tests of what surrounds a deep step, not of how well it learns."""
    for name, path in small_samples.items():
        monkeypatch.setattr(samples, name, path)
    monkeypatch.setitem(deep_step.__kwdefaults__, "method", Method(batch=2))


@pytest.fixture(scope="session")
def processes():
    """Children start from a server that has already imported torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["tests.core.test_durability", "tests.core.test_released_formats"]
    )
    return context


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In parallel, a file's tests share their slow fixtures, and all windows take turns."""
    for item in items:
        group = "plugin" if item.path.parent.name == "plugin" else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
