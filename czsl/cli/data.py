from pathlib import Path
from typing import Any

import click

import czsl
from czsl import options as o
from czsl.cli import options, output
from czsl.errors import InputError
from czsl.request import DescribeRequest, ImportRequest
from czsl.spelling import as_flags

destination = click.option(
    "--to", type=options.UserPath(file_okay=False), required=True, help="The new dataset's folder."
)

device = click.option(
    "--device",
    type=options.one_of("auto", "cpu", "cuda"),
    help="The device on which pretrained models run. Default: auto, which uses a GPU if a free one is usable.",
)


@click.group("data", cls=options.Group)
def command() -> None:
    """Fetch, check and make datasets."""


@command.command()
@click.argument("source", required=False)
@options.flag(o.DataOptions, "data_root")
def fetch(source: str | None, data_root: Path | None) -> None:
    """Install the benchmarks from the official archive, or from SOURCE: a zip file or a URL."""
    for folder, new in czsl.fetch_datasets(source, data_root=data_root).items():
        outcome = "installed" if new else "was there already, and is left as it is"
        output.say(f"{folder}: {outcome}")


@command.command()
@click.argument("name", required=False)
@click.option("--dataset", metavar="NAME", help="Another way to give NAME.")
@options.flags(o.DataOptions)
@options.as_json
def check(name: str | None, dataset: str | None, json: bool, **flags: Any) -> None:
    """Describe a dataset, and look for problems in the dataset. NAME is the dataset's name or folder."""
    if len(given := {name, dataset} - {None}) != 1:
        raise InputError("Name one dataset or its folder: czsl data check sun")
    with output.answer(json) as answer:
        answer |= _check(str(given.pop()), **flags)


@command.command("import")
@click.option(
    "--features",
    type=options.UserPath(),
    required=True,
    help="The image features: a NumPy, HDF5, .mat, Parquet or tensor file, or a table.",
)
@click.option(
    "--labels", type=options.UserPath(), help="A file with each image's class, if the file of features has no labels."
)
@destination
@device
@options.flags(ImportRequest)
def import_(**flags: Any) -> None:
    """Make a dataset from a file of features. Images are matched to class descriptions by the class's name."""
    _announce(czsl.import_dataset(**options.given(flags)))


@command.command()
@click.argument("images", type=options.UserPath())
@click.option(
    "--model",
    default=o.DEFAULT_BACKBONE,
    show_default=True,
    help="The pretrained model that extracts the features: its name on Hugging Face, or its folder.",
)
@click.option(
    "--class-folders",
    type=options.one_of("top", "leaf", "path"),
    help="Which nested folders name the classes: the outermost folder, the innermost folder, or the whole path.",
)
@click.option(
    "--white-level",
    type=float,
    metavar="X",
    help="The value that is white in images with more than 8 bits, such as 4095 for 12-bit data.",
)
@destination
@device
@options.flags(ImportRequest)
def extract(**flags: Any) -> None:
    """Make a dataset from photographs, by extracting their features.

    IMAGES is a folder that has a folder for each class, a table of paths and labels, or a list of paths in such
    folders. With neither `--attributes` nor `--descriptions`, a text model describes the classes by their names.
    Run the same command again to resume.
    """
    _announce(czsl.extract_dataset(**options.given(flags)))


@command.command()
@click.argument("dataset")
@click.option("--as", "name", required=True, metavar="NAME", help="The new description's name, for `--attributes`.")
@device
@options.flags(DescribeRequest)
@click.option(
    "--to",
    type=options.UserPath(file_okay=False),
    help="A new folder for the description, with links to the dataset's files. Use it if the dataset is read-only.",
)
def describe(dataset: str, name: str, **flags: Any) -> None:
    """Add a description of DATASET's classes, made from the classes' names or from texts.

    The new description uses the same split as the description that `--attributes` names.
    """
    file = czsl.describe_classes(dataset, name, **options.given(flags))
    advice = f"Use it with `--attributes {name}`, or join it to another description, as in att+{name}."
    output.say(f"Wrote {file}. {as_flags(advice)}")


def _announce(made: "czsl.NewDataset") -> None:
    given = str(made.folder) if len(made.folder.parts) > 1 else f"./{made.folder}"
    _check(given, features=made.features)
    named = ["--features", made.features] if made.must_name_features else []
    data = ["--dataset", given, *named]
    commands = [["search", *data, "--method", "gp-lda", "--confirm"]]
    if made.one_space:
        data += ["--attributes", made.one_space, "--method", "prior-lda"]
        commands = [["search", *data, "--confirm"], ["compare", *data]]
    output.say("\n  ".join(["\nNext:", *(output.command_line(*words) for words in commands)]))


def _check(given: str, **flags: Any) -> dict[str, Any]:
    found = czsl.check_dataset(given, **flags)
    output.say(found)
    if found.error:
        raise InputError(found.error)
    for warning in found.warnings:
        output.note(f"Warning: {warning}")
    return {**found.facts, "warnings": found.warnings}
