"""The OME-XML that describes the pictures of an OME-TIFF, or of a converted Zarr store."""

import math
from typing import NamedTuple
from xml.etree import ElementTree

from napari_ending.core.images.formats.channels import Channel
from napari_ending.core.images.limits import check_series
from napari_ending.core.images.pixel_size import Calibration, in_micrometres


class OmeImage(NamedTuple):
    """What the XML says of one picture."""

    name: str = ""
    size: tuple[int, int] = (0, 0)
    calibration: Calibration | None = None
    channels: tuple[Channel, ...] = ()


def read_ome_xml(xml: str | bytes, name: str) -> list[OmeImage]:
    images = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels/..")
    check_series(len(images), name)
    return [_image(image, name) for image in images]


def _image(image: ElementTree.Element, file_name: str) -> OmeImage:
    (pixels,) = image.findall("{*}Pixels")
    # tifffile makes a list as long as any of these claims.
    planes = math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "CZT")
    runs = [
        int(run.get(count, 0))
        for run in pixels.findall("{*}TiffData")
        for count in ("PlaneCount", "NumPlanes")
    ]
    check_series(max([planes, *runs]), file_name)
    size = int(pixels.get("SizeX", 0)), int(pixels.get("SizeY", 0))
    channels = tuple(map(_channel, pixels.findall("{*}Channel")))
    return OmeImage(image.get("Name", ""), size, _calibration(pixels), channels)


def _calibration(pixels: ElementTree.Element) -> Calibration | None:
    x, y = (
        in_micrometres(
            float(pixels.get(f"PhysicalSize{axis}") or 0),
            pixels.get(f"PhysicalSize{axis}Unit", "µm"),
        )
        for axis in "XY"
    )
    return Calibration.of(x, y or x, "µm", "the OME metadata")


def _channel(channel: ElementTree.Element) -> Channel:
    rgba = (int(channel.get("Color", -1)) % 2**32).to_bytes(4)
    return Channel(channel.get("Name", ""), tuple(rgba[:3]))
