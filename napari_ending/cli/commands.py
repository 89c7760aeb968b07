"""One function for each command. Each imports what it needs, so that `--help` is instant."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import napari_ending as ending
from napari_ending.cli.model_output import ModelOutput
from napari_ending.cli.terminal import Application, complain, running, say, warn
from napari_ending.core.images.pixel_size import PixelSize
from napari_ending.core.learning.deep import DEFAULT_MINUTES
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.plurals import counted

if TYPE_CHECKING:
    from napari_ending.core.runtime.devices import Device

app = Application(
    help="Teach a nucleus model a new cell type with a few clicks, and see what it forgot.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Images = Annotated[list[Path], Argument(help="Image files, or folders of them.")]
OutputFolder = Annotated[Path, Option("--output", "-o", help="The folder for the results.")]
OutputModel = Annotated[Path, Option("--output", "-o", help="The .ending file to write.")]
ModelFile = Annotated[Path | None, Option(help="An .ending file.", show_default="bundled model")]
Mpp = Annotated[float | None, Option(help="Pixel size in µm, for images that record none.")]
ForcedMpp = Annotated[float | None, Option(help="Pixel size in µm, whatever the files record.")]
DeviceName = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
IncludeUnusable = Annotated[
    bool, Option("--include-unusable", help="Use images that are judged unusable too.")
]

_LABELS_HELP = "A folder of NAME.csv (x, y, class), NAME.geojson or NAME.xml files."
_CASES_HELP = "A table of image, case and group."
_ALL_LABELLED_HELP = "In the images with labels, every nucleus of the labelled classes has one."
_COMPLETE_HELP = "In the images with labels, every nucleus of the classes being taught has one."


@app.command()
def demo() -> None:
    """Open sample tissue in napari, and teach a model lymphocytes."""
    with running():
        from napari_ending.plugin.launch import open_demo

        run = open_demo()
    run()


@app.command()
def predict(
    images: Images,
    output: OutputFolder,
    model: ModelFile = None,
    mpp: Mpp = None,
    force_mpp: ForcedMpp = None,
    device: DeviceName = "auto",
    masks: Annotated[bool, Option("--masks", help="Write instance maps for slides too.")] = False,
    regions: Annotated[
        Path | None, Option(help="A folder of NAME.geojson or NAME.xml regions to run and count.")
    ] = None,
    cases: Annotated[
        Path | None, Option(help=f"{_CASES_HELP} Also writes cases.csv and a figure.")
    ] = None,
    include_unusable: IncludeUnusable = False,
    scheduler: Annotated[str | None, Option(help="The address of a Dask scheduler.")] = None,
) -> None:
    """Find and classify nuclei. Run it again to resume."""
    with running() as progress:
        from napari_ending.core.images.paths import find_images

        paths = find_images(images)
        for size in (mpp, force_mpp):
            if size is not None:
                PixelSize(size)
        from napari_ending.core.batch import predict_batch
        from napari_ending.core.counting.case_files import cases_of, sum_up_folder
        from napari_ending.core.nuclei.class_tree import describe_counts

        if cases:
            cases_of(paths, cases)  # So that a fault in the sheet is met before the work.
        loaded = ending.load_model(model)
        outcomes = predict_batch(
            loaded,
            paths,
            output,
            mpp=mpp,
            force_mpp=force_mpp,
            device=device if scheduler else _announced(device),
            masks=masks,
            regions=regions,
            include_unusable=include_unusable,
            scheduler=scheduler,
            progress=progress,
        )
        by_case = cases and sum_up_folder(output, paths, cases, loaded)
    for job, result in outcomes:
        if isinstance(result, EndingError):
            complain(result)
        else:
            counts = describe_counts(result.tallies[0].counts)
            typer.echo(f"{job.name}: {counts} ({result.pixel_size})")
            if result.verdict.reason or result.verdict.left_out:
                (warn if result.verdict.reason else say)(f"{job.name} is {result.verdict}.")
    if by_case:
        typer.echo(f"Wrote {by_case}.")
    if failed := sum(isinstance(result, EndingError) for _, result in outcomes):
        say(f"Skipped {failed} of {counted(len(outcomes), 'image')}.")
        raise typer.Exit(1)


@app.command()
def learn(
    images: Images,
    labels: Annotated[Path, Option(help=_LABELS_HELP)],
    output: OutputModel,
    model: ModelFile = None,
    mpp: Mpp = None,
    force_mpp: ForcedMpp = None,
    device: DeviceName = "auto",
    deep: Annotated[
        bool, Option("--deep", help="Train the whole network, to find what it misses.")
    ] = False,
    minutes: Annotated[
        float | None,
        Option(
            help="A deep step's length, as an estimate for a CPU.",
            show_default=f"{DEFAULT_MINUTES:g}",
        ),
    ] = None,
    fully_labelled: Annotated[bool, Option("--fully-labelled", help=_COMPLETE_HELP)] = False,
    include_unusable: IncludeUnusable = False,
) -> None:
    """Teach a model from labelled nuclei. A class that it lacks is added."""
    if minutes is not None and not deep:
        raise typer.BadParameter("It applies only with --deep.", param_hint="--minutes")
    with running() as progress:
        from napari_ending.core.review.changes import Comparison
        from napari_ending.core.review.forgetting import measure_forgetting

        start = ending.load_model(model)
        destination = ModelOutput(output, [*images, labels, model, deep], start)
        taught = ending.learn(
            start,
            images,
            labels,
            deep=deep,
            minutes=DEFAULT_MINUTES if minutes is None else minutes,
            fully_labelled=fully_labelled,
            include_unusable=include_unusable,
            mpp=mpp,
            force_mpp=force_mpp,
            device=_announced(device),
            progress=progress,
        )
        output = destination.save(taught)
        forgetting = measure_forgetting(Comparison(start, taught))
    typer.echo(f"{taught.lineage[-1].summary}. Wrote {output}.")
    typer.echo(forgetting.summary)
    for warning in forgetting.warnings:
        warn(warning)


@app.command()
def review(
    images: Images,
    after: Annotated[Path, Option(help="The later model.")],
    output: OutputFolder,
    before: ModelFile = None,
    labels: Annotated[Path | None, Option(help=_LABELS_HELP)] = None,
    fully_labelled: Annotated[bool, Option("--fully-labelled", help=_ALL_LABELLED_HELP)] = False,
    cases: Annotated[Path | None, Option(help=f"{_CASES_HELP} Scores are by case.")] = None,
    pictures: Annotated[bool, Option(help="Show pictures of tissue in the report.")] = True,
    include_unusable: IncludeUnusable = False,
    mpp: Mpp = None,
    force_mpp: ForcedMpp = None,
    device: DeviceName = "auto",
) -> None:
    """Report what changed between two models and, given labels, what was forgotten."""
    with running() as progress:
        if pictures:
            say("The report will hold pictures of tissue. --no-pictures leaves them out.")
        report = ending.review(
            ending.load_model(before),
            ending.load_model(after),
            images,
            output,
            labels=labels,
            fully_labelled=fully_labelled,
            cases=cases,
            pictures=pictures,
            include_unusable=include_unusable,
            mpp=mpp,
            force_mpp=force_mpp,
            device=_announced(device),
            progress=progress,
        )
    typer.echo(f"Wrote {report}.")


@app.command()
def export(
    project: Annotated[Path, Argument(help="A project's folder.")], output: OutputFolder
) -> None:
    """Write a project's current model, and its labels in a form that learn reads."""
    with running() as progress:
        from napari_ending.core.project.label_export import export_labels
        from napari_ending.core.project.project import Project

        with closing(Project(project)) as opened:
            count = export_labels(opened.snapshot(), output, progress)
    typer.echo(f"Wrote the model and {counted(count, 'label')} in {output}.")


@app.command()
def train(
    recipe: Annotated[Path, Argument(help="A TOML file that names the labelled folders.")],
    output: OutputModel,
    device: DeviceName = "auto",
) -> None:
    """Train a model from the start. Run it again to resume."""
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    with running() as progress:
        destination = ModelOutput(output, [recipe])
        if checkpoint.exists():
            say(f"Resuming from {checkpoint}.")
        model = ending.train(
            recipe, checkpoint=checkpoint, device=_announced(device), progress=progress
        )
        output = destination.save(model)
        checkpoint.unlink()
    typer.echo(f"{model.lineage[-1].summary}. Wrote {output}.")


@app.command()
def info(
    file: Annotated[Path | None, Argument(help="A model.", show_default="bundled model")] = None,
) -> None:
    """Show a model's classes and history, and the device that would run it."""
    with running():
        from napari_ending.core.inference.device_choice import choose_device

        model, device = ending.load_model(file), choose_device(warn=False)
    config = model.network.config
    lines = [
        f"Model {model.id}",
        f"Network: {config.encoder} at {config.mpp:g} µm/px",
        f"Device: {device}",
        *([f"  {device.note}"] if device.note else []),
        "Classes:",
        *(f"  {c.name} ({c.colour})" for c in model.classes),
        "History:",
        *(f"  {number}. {step.summary}" for number, step in enumerate(model.lineage, 1)),
    ]
    typer.echo("\n".join(lines))


def _announced(choice: str) -> Device:
    from napari_ending.core.inference.device_choice import choose_device

    device = choose_device(choice, warn=False)
    say(f"Running on the {device}. {device.note}".strip())
    return device
