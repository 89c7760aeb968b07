"""The two sample tiles. `sample_data/README.md` has their origin and terms."""

from pathlib import Path

from napari_ending.core.images.pixel_size import PixelSize

_PACKAGE = Path(__file__).parents[2]
# A wheel carries the folder inside the package; a checkout has it at the top.
FOLDER = next(
    p / "sample_data" for p in (_PACKAGE, _PACKAGE.parent) if (p / "sample_data").is_dir()
)

STROMA = FOLDER / "hgsc_stromal_he.jpg"
NEST = FOLDER / "hgsc_nest.jpg"
EXAMPLE_CLICKS = FOLDER / "example_clicks"
PIXEL_SIZE = PixelSize(0.25, "an estimate")
