"""The report's methods paragraph, in words that a paper can take."""

from collections import Counter
from collections.abc import Collection, Sequence
from importlib.metadata import version

from napari_ending.core.counting.checks.result import NEVER_FOUND, CheckResult
from napari_ending.core.images.tissue import WIDEST_GAP_UM
from napari_ending.core.model.model import Model
from napari_ending.core.runtime.plurals import counted


def describe_methods(
    model: Model, images: int, pixel_sizes: Collection[float], checks: Sequence[CheckResult]
) -> str:
    sentences = [
        f"Nuclei were found and classified in {describe_images(images, pixel_sizes)} with "
        f"napari-ending {version('napari-ending')} and model {model.id}, whose network works at "
        f"{model.network.config.mpp:g} µm/px.",
        _teaching(model),
        "By default the program leaves out images that it judges unusable, and tissue that is "
        "blurred, damaged, or under ink or dust.",
        "Densities are per mm² of tissue, which leaves out glass and includes spaces narrower "
        f"than {WIDEST_GAP_UM} µm.",
    ]
    if checks:
        sentences += [
            "To measure the model, nuclei were drawn from all cases with known, unequal chances, "
            "and were named without sight of its calls. The answers were weighted by the inverse "
            "of those chances (Hájek's estimator, with 95% intervals after Korn and Graubard).",
            *(check.figures for check in checks),
            NEVER_FOUND,
        ]
    else:
        sentences.append("No blind check was made, so counts are not corrected for its errors.")
    return " ".join(sentences)


def describe_images(count: int, pixel_sizes: Collection[float]) -> str:
    low, high = min(pixel_sizes, default=0), max(pixel_sizes, default=0)
    sizes = f"{low:.4g}" if f"{low:.4g}" == f"{high:.4g}" else f"{low:.4g} to {high:.4g}"
    return counted(count, "H&E image") + (f" of {sizes} µm/px" if pixel_sizes else "")


def _teaching(model: Model) -> str:
    tally = Counter(model.channels[c].name for c in model.memory.labelled.channel.tolist())
    if not tally:
        return "It was taught no labels beyond its base training."
    steps = Counter(step.kind for step in model.lineage if step.kind.endswith(" step"))
    labels = ", ".join(f"{count:,} {name}" for name, count in tally.most_common())
    how = " and ".join(counted(count, kind) for kind, count in steps.items())
    return f"It was fitted to {counted(tally.total(), 'label')} ({labels}), in {how}."
