"""Train the gauge of image quality, in about ten minutes of one core: python recipes/gauge.py

Each view is of a random scanner, so that sharpness alone does not give the scale away: a scan at
10x with a right pixel size is as soft as one at 20x whose pixel size is doubled.
"""

import io
import itertools
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch.nn import functional as F

from napari_ending.core.images.quality import gauge
from napari_ending.core.images.slide import Block
from napari_ending.core.images.stains import STAIN_VECTORS, optical_density, to_pixels
from napari_ending.core.learning.training.augmentation import restained

DATA = Path(__file__).parent / "data"
SETS = {"consep/train": 0.25, "brca/train": 0.5, "nuinsseg": 0.16}
VIEWS_OF_A_SET = 9000
VIEW_PX = 128
STEPS, BATCH = 14_000, 128
SHARES = np.array([0.5, 1, 2.5, 4.5, 2.5, 1, 1, 2.5, 3]) / 18.5
"""Of the views, for each answer."""

# Optical densities, roughly. Each stain has dyes for nuclei, and dyes for the rest.
BLUE, BROWN, GREY = (0.68, 0.66, 0.3), (0.27, 0.57, 0.78), (0.55, 0.58, 0.6)
RED, YELLOW, GREEN = (0.12, 0.75, 0.6), (0.08, 0.25, 0.95), (0.8, 0.25, 0.5)
ANILINE, MAGENTA, RUST = (0.85, 0.48, 0.2), (0.25, 0.88, 0.4), (0.28, 0.66, 0.7)
PURE_EOSIN = (0.07, 0.99, 0.11)
STAINS = {
    "DAB everywhere": ([BLUE], [BROWN]),
    "AEC": ([BLUE], [RUST]),
    "DAB in cytoplasm": ([BLUE], [BROWN, GREY]),
    "DAB in nuclei": ([BROWN, BLUE], [GREY]),
    "DAB and methyl green": ([GREEN], [BROWN]),
    "trichrome": ([GREY, MAGENTA], [ANILINE, RED]),
    "green trichrome": ([GREY, MAGENTA], [GREEN, RED]),
    "van Gieson": ([GREY], [YELLOW, RED]),
    "Alcian blue": ([MAGENTA], [ANILINE]),
    "toluidine blue": ([BLUE], [ANILINE]),
    "silver": ([GREY], [GREY, BROWN]),
}

chance = np.random.default_rng(0)


def scanned(rgb, mpp, blur_um):
    """As another scanner would have it, with its pixel size."""
    rgb = cv2.GaussianBlur(rgb, (0, 0), blur_um / mpp) if blur_um else rgb
    coarser = max(mpp, chance.choice([0.1, 0.25, 0.5, 0.7, 1], p=[0.3, 0.2, 0.35, 0.05, 0.1]))
    rgb = resized(rgb, mpp / coarser)
    rgb = refocused(rgb)
    if chance.random() < 0.3:
        noise = chance.standard_normal((*rgb.shape[:2], 1), np.float32) * chance.uniform(0, 5)
        rgb = (rgb + noise).clip(0, 255).astype(np.uint8)
    if chance.random() < 0.4:
        file = io.BytesIO()
        Image.fromarray(rgb).save(file, "JPEG", quality=int(chance.integers(30, 90)))
        rgb = np.asarray(Image.open(file))
    return rgb, coarser


def refocused(rgb):
    """Some are sharpened, and a few softened."""
    amount = chance.choice([0, chance.uniform(0, 1.6), chance.uniform(-1, 0)], p=[0.5, 0.35, 0.15])
    return cv2.addWeighted(rgb, 1 + amount, cv2.GaussianBlur(rgb, (0, 0), 0.9), -amount, 0)


def resized(rgb, zoom):
    size = tuple(max(int(side * zoom), 1) for side in rgb.shape[1::-1])
    return Block(rgb, (0, 0), (1 / zoom, 1 / zoom)).resampled(size)


def view(rgb, mpp, answer):
    """A random part of an image, as it would be read if that were the answer."""
    zoom = gauge.ZOOMS[answer] if answer < gauge.BLURRED else 1
    zoom *= 2 ** chance.uniform(-0.2, 0.2)
    side = int(VIEW_PX * gauge.MPP / mpp / zoom)
    top, left = (chance.integers(max(length - side, 0) + 1) for length in rgb.shape[:2])
    softness = chance.uniform(0.1, 0.7) * (chance.random() < 0.35)
    blur_um = chance.uniform(1.5, 5) if answer == gauge.BLURRED else softness
    rgb, mpp = scanned(rgb[top : top + side, left : left + side], mpp, blur_um)
    rgb = torch.tensor(refocused(resized(rgb, zoom * mpp / gauge.MPP)))
    if answer == gauge.OTHER_STAIN:
        rgb = in_another_stain(rgb)
    elif chance.random() < 0.7:
        other = restained(rgb.permute(2, 0, 1)[None].contiguous())[0].permute(1, 2, 0)
        rgb = rgb.float().lerp(other, chance.uniform(0.3, 0.9))
    if answer == gauge.SWAPPED:
        others = list(itertools.permutations(range(3)))[1:]
        rgb = rgb[..., others[chance.choice(5, p=[0.1, 0.1, 0.1, 0.1, 0.6])]]
    return rgb.byte().contiguous().numpy()


def in_another_stain(rgb):
    """The same tissue in other dyes, or in fluorescence."""
    density = optical_density(rgb)
    density = density - density.flatten(0, 1).quantile(0.01, 0) * chance.uniform(0, 1)
    eosin = STAIN_VECTORS[1].lerp(torch.tensor(PURE_EOSIN), chance.random())
    amounts = (density @ torch.stack([STAIN_VECTORS[0], eosin]).pinverse()).clamp(min=0)
    amounts *= torch.tensor(chance.uniform((0.5, 0.3), 1.5)).float()
    if chance.random() < 0.12:
        glows = torch.tensor(chance.uniform(0, 0.6, (2, 3))).float()
        glows[0, 2] = 1
        amounts = (amounts - amounts.flatten(0, 1).median(0).values).clamp(min=0)
        return (250 * amounts @ glows + chance.uniform(0, 35)).clamp(0, 255)
    patches = cv2.resize(chance.random((6, 6)), rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    second = torch.tensor(4 * (patches - chance.uniform(0.4, 0.9))).clamp(0, 1).float()[..., None]
    density = torch.tensor(chance.uniform(0, 0.1) + chance.normal(0, 0.01, 3)).float()
    for amount, dyes in zip(amounts.unbind(2), STAINS[chance.choice(list(STAINS))], strict=True):
        colours = torch.tensor(dyes + chance.normal(0, 0.035, (len(dyes), 3))).float()
        density = density + amount[..., None] * colours[0].lerp(colours[-1], second)
    return to_pixels(density)


def examples(folder, mpp):
    """Crops, and the answer for each."""
    paths = sorted((folder / "images").iterdir())
    for path in paths:
        whole = np.asarray(Image.open(path))
        for answer in chance.choice(len(SHARES), VIEWS_OF_A_SET // len(paths), p=SHARES):
            rgb = view(whole, mpp, answer)
            coarse = cv2.resize(rgb, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA)
            crops = gauge.crops_at(rgb, 4 * gauge.dark_spots(coarse) + 2, most=10)
            yield from ((crop, answer) for crop in crops)


def train(crops, answers):
    network = gauge.Gauge().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=STEPS)
    weights = (torch.tensor(SHARES) / answers.bincount())[answers]
    for step, rows in enumerate(weights.multinomial(STEPS * BATCH, True).split(BATCH)):
        batch = crops[rows].rot90(step % 4, (1, 2))
        batch = batch.transpose(1, 2) if step % 8 > 3 else batch
        loss = F.cross_entropy(network(batch), answers[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.to(memory_format=torch.contiguous_format)


if __name__ == "__main__":
    torch.manual_seed(0)
    pairs = [pair for name, mpp in SETS.items() for pair in examples(DATA / name, mpp)]
    crops, answers = (torch.from_numpy(np.array(column)) for column in zip(*pairs, strict=True))
    print(f"Training on {len(crops):,} crops", flush=True)
    safetensors.torch.save_file(train(crops, answers).state_dict(), gauge.WEIGHTS)
