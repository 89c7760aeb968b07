"""Where benchmarks find their data, and keep their models and results."""

import json
from pathlib import Path

from napari_ending import load_model, save_model, train
from napari_ending.core.learning.base.recipe import read_recipe

HERE = Path(__file__).parent
DATA = HERE.parent / "recipes" / "data"
RUNS = HERE.parent / "runs"


def kept(name, make):
    """The model of that name, made by `make(checkpoint)` unless an earlier run finished it."""
    path = RUNS / f"{name}.ending"
    if not path.exists():
        print(f"Training {path.name}", flush=True)
        save_model(make(path.with_name(f"{path.name}.checkpoint")), path)
    return load_model(path)


def trained(recipe_name, name=None, steps=None, **network):
    """A model from benchmarks/recipes."""
    recipe = read_recipe(HERE / "recipes" / f"{recipe_name}.toml")
    schedule = recipe.schedule.model_copy(update={"steps": steps} if steps else {})
    config = recipe.network.model_copy(update=network)
    recipe = recipe.model_copy(update={"schedule": schedule, "network": config})
    return kept(name or recipe_name, lambda checkpoint: train(recipe, checkpoint=checkpoint))


def recorded(name):
    path = HERE / "results" / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def record(name, results, show=None):
    rounded = json.loads(json.dumps(results), parse_float=lambda text: round(float(text), 4))
    text = json.dumps(rounded, indent=1)
    (HERE / "results").mkdir(exist_ok=True)
    (HERE / "results" / f"{name}.json").write_text(text + "\n")
    print(f"{show} {rounded[show]}" if show else text, flush=True)
