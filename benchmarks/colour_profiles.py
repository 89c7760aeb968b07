"""Whether to apply ICC profiles: the bundled model's accuracy on labelled tissue, either way.

These data sets are TCGA slides, from Aperio scanners, with the values that the scanners stored.
Applying a real Aperio profile gives what a colour-managed reader would see. The other rows are
pictures that an editor converted to a wider colour space, read without their profiles.
"""

from dataclasses import replace
from statistics import fmean

import imagecodecs
import numpy as np
import openslide

from benchmarks import scoring
from benchmarks.datasets import BASE, load
from benchmarks.workspace import DATA, record
from napari_ending import load_model
from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide

SRGB = imagecodecs.cms_profile("srgb")


def conversions():
    aperio = openslide.OpenSlide(DATA / "formats/1065626.svs").color_profile.tobytes()
    display_p3 = imagecodecs.cms_profile(
        "rgb",
        whitepoint=(0.3127, 0.329, 1),
        primaries=(0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1),
        gamma=2.2,
    )
    return {
        "as stored": (SRGB, SRGB),
        "Aperio profile applied": (aperio, SRGB),
        "Adobe RGB profile ignored": (SRGB, imagecodecs.cms_profile("adobergb")),
        "Display P3 profile ignored": (SRGB, display_p3),
    }


def converted(image, source, target):
    slide = image.cached_slide.slide
    rgb = imagecodecs.cms_transform(np.ascontiguousarray(slide.levels[0]), source, target)
    return replace(image, cached_slide=CachedSlide(open_slide(rgb, slide.mpp)))


def measure(images):
    counts = scoring.confusion(images, scoring.predictions(load_model(), images), BASE)
    by_class = scoring.class_f1(counts)
    known = [by_class[name] for name in load_model().class_names if name in by_class]
    return {"detection_f1": scoring.detection_f1(counts), "mean_class_f1": fmean(known)}


if __name__ == "__main__":
    figures = {
        name: {
            kind: measure([converted(image, *profiles) for image in load(name)])
            for kind, profiles in conversions().items()
        }
        for name in ("brca/val", "monusac/fold_a")
    }
    record("colour_profiles", figures)
