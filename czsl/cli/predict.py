from pathlib import Path

import click

from czsl.cli import options, output


@click.command("predict", cls=options.Command)
@click.option(
    "--model",
    type=options.UserPath(exists=True, dir_okay=False),
    required=True,
    help="A file from `czsl train --save`.",
)
@click.option("--features", type=options.UserPath(), required=True, help="A .npz, a .npy, or a table.")
@click.option("--attributes", type=options.UserPath(), help="A table of candidate classes. Default: the model's own.")
@click.option("--method", metavar="FILE.py:CLASS", help="Where the model's method is now, if it has moved.")
@options.decimal
@click.option("--to", type=options.UserPath(dir_okay=False), help="A CSV file. Default: standard output.")
@options.as_json
def command(
    model: Path,
    features: Path,
    attributes: Path | None,
    method: str | None,
    decimal: str | None,
    to: Path | None,
    json: bool,
) -> None:
    """Classify features with a saved model, among any classes described to it."""
    from czsl import load
    from czsl.files import to_csv, write_text

    with output.answer(json) as answer:
        found = load(model, method=method).predict_files(features, attributes, decimal)
        answer |= {"predictions": found.classes, "scores": found.scores}
        rows = enumerate(zip(found.classes, found.scores, strict=True), start=1)
        table = to_csv([("image", "class", "score"), *((image, name, round(x, 6)) for image, (name, x) in rows)])
        if to:
            write_text(to, table)
        elif not json:
            output.say(table.rstrip())
        if found.agreeing is not None:
            output.note(f"{found.agreeing} of {len(found.classes)} agree with the labels in {features}.")
