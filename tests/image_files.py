"""Writers for the image files that other programs make."""

import io
import itertools

import numpy as np
import tifffile
import zarr
from PIL import Image


def planes(rgb):
    return np.ascontiguousarray(rgb.transpose(2, 0, 1))


def shrunk(rgb, times):
    return np.asarray(Image.fromarray(rgb).reduce(times))


def write_ome_series(path, pictures):
    """Each picture is its pixels, its pixel size or None, and its name."""
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for pixels, mpp, name in pictures:
            size = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
            tiff.write(pixels, metadata=size | ({"Name": name} if name else {}))


def write_tiff_series(path, pictures):
    with tifffile.TiffWriter(path) as tiff:
        for pixels, mpp, name in pictures:
            size = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": 3} if mpp else {}
            tiff.write(pixels, description=name or None, metadata=None, **size)


def write_zarr_series(path, pictures):
    """As bioformats2raw lays them out."""
    store = zarr.open_group(path, mode="w", zarr_format=2)
    store.attrs["bioformats2raw.layout"] = 3
    for number, (pixels, mpp, name) in enumerate(pictures):
        add_multiscales(store.create_group(str(number)), pixels, mpp, name)


def add_multiscales(group, pixels, mpp=0.5, name="", chunk_px=128):
    stored = planes(np.atleast_3d(pixels))
    group.create_array("0", data=stored, chunks=(1, chunk_px, chunk_px))
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "yx"]
    steps = [{"type": "scale", "scale": [1, mpp or 1, mpp or 1]}]
    datasets = [{"path": "0", "coordinateTransformations": steps}]
    group.attrs["multiscales"] = [{"name": name, "axes": axes, "datasets": datasets}]


def write_dicom_slide(folder, rgb, mpp, suffix=".dcm", cropped_level=None):
    """Two levels and a label, each in a file of its own. A cropped level has short edge frames."""
    folder.mkdir()
    pictures = [
        ("LABEL", 255 - rgb[:48, :48], 20),
        ("VOLUME", rgb, 1),
        ("VOLUME", shrunk(rgb, 2), 2),
    ]
    for number, (kind, pixels, shrink) in enumerate(pictures):
        side = len(pixels) if kind == "LABEL" else 96
        frames = _jpeg_frames(pixels, side, pad_edges=number - 1 != cropped_level)
        dataset = _dicom_dataset(number, kind, pixels.shape, side, mpp * shrink, frames)
        dataset.save_as(folder / f"{number}{suffix}", enforce_file_format=True)


def _jpeg_frames(pixels, side, pad_edges):
    frames = []
    for y, x in itertools.product(*(range(0, length, side) for length in pixels.shape[:2])):
        tile = pixels[y : y + side, x : x + side]
        if pad_edges:
            tile = np.pad(tile, [(0, side - n) for n in tile.shape[:2]] + [(0, 0)], "edge")
        Image.fromarray(tile).save(data := io.BytesIO(), "JPEG", quality=95, subsampling="4:2:2")
        frames.append(data.getvalue())
    return frames


def _dicom_dataset(number, kind, shape, side, mpp, frames):
    from pydicom import Dataset, FileMetaDataset, encaps, uid

    def item(**fields):
        dataset = Dataset()
        dataset.update(fields)
        return dataset

    dataset = item(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=f"2.25.1{number}",
        SeriesInstanceUID="2.25.2",
        StudyInstanceUID="2.25.3",
        Modality="SM",
        ImageType=["ORIGINAL", "PRIMARY", kind, "NONE"],
        DimensionOrganizationType="TILED_FULL",
        TotalPixelMatrixRows=shape[0],
        TotalPixelMatrixColumns=shape[1],
        TotalPixelMatrixFocalPlanes=1,
        Rows=side,
        Columns=side,
        NumberOfFrames=len(frames),
        SamplesPerPixel=3,
        PhotometricInterpretation="YBR_FULL_422",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        SharedFunctionalGroupsSequence=[
            item(PixelMeasuresSequence=[item(PixelSpacing=[mpp / 1000] * 2)])
        ],
        PixelData=encaps.encapsulate(frames),
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return dataset
