"""The nuclei of the open tile, or of a region, as an ordinary Labels layer for other plugins."""

from dataclasses import dataclass
from typing import Any

from napari.layers import Labels
from napari.utils.transforms import Affine

from napari_ending.core.exchange.annotations import Mark
from napari_ending.core.exchange.instance_map import box_for, instance_map
from napari_ending.core.images.slide import Box
from napari_ending.core.images.verdict import UnusableImage
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.labels import by_people
from napari_ending.core.nuclei.regions import Region, to_count
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.state.app import App

WRITTEN_KEY = "napari-ending nuclei"


@dataclass(frozen=True, repr=False)
class Written:
    """In the layer's metadata: what it first held, so that only changes come back as labels."""

    image_key: int
    nuclei: dict[int, Mark]


def add_nuclei_layer(app: App, image_view: ImageView, region: Region | None = None) -> None:
    """The nuclei are those that an export would have. They are found in the background."""
    entry, cached_slide = app.image_list.require_image()
    slide, snapshot = cached_slide.slide, app.opened.project.snapshot()
    box = box_for(slide, region)
    regions = [one for one in to_count(snapshot.regions[entry]) if one.is_excluded or one == region]
    name, placing = f"Nuclei of {region.name if region else slide.name}", _placing(image_view, box)

    def work(detector: Detector, progress: Progress) -> Labels:
        labels = by_people(snapshot.labels[entry])
        stream = stream_nuclei(
            detector,
            snapshot.model,
            cached_slide,
            regions=regions,
            labels=labels,
            progress=progress,
        )
        parts = list(stream)
        if not stream.has_counts:
            raise UnusableImage(slide.name, stream.verdict)
        painted = instance_map(Nuclei.joined(parts), box)
        # Made here, since napari is slow to. No widget knows of a layer until it is added.
        metadata = {WRITTEN_KEY: Written(slide.key, painted.written)}
        layer = Labels(
            painted.ids, name=name, features=painted.features, metadata=metadata, **placing
        )
        layer.selected_label = len(painted.written) + 1  # So that the brush adds a nucleus.
        return layer

    def show(layer: Labels) -> None:
        with app.opened.notices.reporting():
            if image_view.slide is None or image_view.slide.key != slide.key:
                raise EndingError(f"{slide.name} is no longer open, so its nuclei were not added.")
            image_view.viewer.add_layer(layer)

    app.opened.jobs.start(app.opened.jobs.with_detector(work), show)


def _placing(image_view: ImageView, box: Box) -> dict[str, Any]:
    """The transforms that put a layer on that part of the image."""
    image = image_view.image
    assert image
    placed = {"scale": image.scale, "rotate": image.rotate, "shear": image.shear}
    corner = Affine(**placed, translate=image.translate)((box.top, box.left))
    return placed | {
        "translate": corner,
        "affine": image.affine.affine_matrix,
        "units": image.units,
    }
