from pathlib import Path
from typing import Any

import click

from czsl.cli import options, output
from czsl.errors import InputError


@click.command("predict", cls=options.Command)
@click.option(
    "--model",
    type=options.UserPath(exists=True, dir_okay=False),
    required=True,
    help="A file from `czsl train --save`.",
)
@click.option("--features", type=options.UserPath(), help="In any form that `czsl data import` takes.")
@click.option("--images", type=options.UserPath(exists=True), help="A folder of photographs, or one.")
@click.option("--attributes", type=options.UserPath(), help="A table of candidate classes. Default: the model's own.")
@click.option(
    "--class", "classes", multiple=True, metavar="TEXT", help="A further class: its name, or NAME: a sentence."
)
@click.option(
    "--top", type=click.IntRange(1, 100), help="Classes to give for each image. Default: 1, or 3 with --images."
)
@click.option("--method", metavar="FILE.py:CLASS", help="The model's method, unless you have run that very code.")
@options.harmless_edit
@options.table_flags
@click.option("--to", type=options.UserPath(dir_okay=False), help="A CSV file. Default: standard output.")
@options.force
@options.as_json
def command(
    model: Path, method: str | None, top: int | None, to: Path | None, force: bool, json: bool, **flags: Any
) -> None:
    """Classify features or photographs with a saved model, among any classes described to it."""
    if (flags["features"] is None) == (flags["images"] is None):
        raise InputError("Give either --features FILE or --images DIR.")
    from czsl import load
    from czsl.api.predicting import predict_files
    from czsl.files import to_csv
    from czsl.overwriting import check_replaceable, write_for_user

    if to:
        inputs = [model, *(flags[name] for name in ("features", "images", "attributes", "class_names"))]
        check_replaceable(to, "table of predictions", force, inputs)
    with output.answer(json) as answer:
        hints = options.hints(flags)
        found = predict_files(
            load(model, method=method, harmless_edit=flags.pop("harmless_edit")),
            **flags,
            hints=hints,
            top=top or (3 if flags["images"] else 1),
        )
        answer |= {
            "predictions": [names[0] for names in found.classes],
            "scores": [scores[0] for scores in found.scores],
        }
        ranked = [[*zip(*each, strict=True)] for each in zip(found.classes, found.scores, strict=True)]
        answer |= {
            "images": found.images,
            "top": [[{"class": name, "score": x} for name, x in each] for each in ranked],
        }
        header = [
            "image",
            "class",
            "score",
            *(f"{title}_{rank + 1}" for rank in range(1, len(ranked[0])) for title in ("class", "score")),
        ]
        rows = (
            [image, *(cell for name, x in each for cell in (name, round(x, 6)))]
            for image, each in zip(found.images, ranked, strict=True)
        )
        table = to_csv([header, *rows])
        if to:
            write_for_user(to, "table of predictions", table.encode(), force)
        elif not json:
            output.say(table.rstrip())
        if found.agreeing is not None:
            output.note(
                f"{found.agreeing} of {len(ranked)} agree with the labels in {flags['features'] or flags['images']}."
            )
