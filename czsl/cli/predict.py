from pathlib import Path

import click

from czsl.cli import options, output


@click.command("predict")
@click.option("--model", type=options.UserPath(), required=True, help="A file from `czsl train --save`.")
@click.option("--features", type=options.UserPath(), required=True, help="A .npz, a .npy, or a table.")
@click.option("--attributes", type=options.UserPath(), help="A table of candidate classes. Default: the model's own.")
@options.decimal
@click.option("--to", type=options.UserPath(dir_okay=False), help="A CSV file. Default: standard output.")
@options.as_json
def command(
    model: Path, features: Path, attributes: Path | None, decimal: str | None, to: Path | None, as_json: bool
) -> None:
    """Classify features with a saved model, among any classes described to it."""
    from czsl.data.descriptions import read_attributes
    from czsl.data.features import read_features
    from czsl.data.tables import key
    from czsl.files import to_csv, write_text

    with output.answer(as_json) as answer:
        matrix, labels = read_features(features, decimal=decimal)
        described = read_attributes(attributes, decimal=decimal) if attributes else None
        from czsl.model import Model

        loaded = Model.load(model)
        names, vectors = (described.names, described.vectors) if described else (loaded.class_names, loaded.attributes)
        scores = loaded.scores(matrix, names, vectors)
        answer |= {
            "predictions": [names[best] for best in scores.argmax(axis=1)],
            "scores": scores.max(axis=1).tolist(),
        }
        rows = zip(
            range(1, len(matrix) + 1), answer["predictions"], (round(x, 6) for x in answer["scores"]), strict=True
        )
        table = to_csv([("image", "class", "score"), *rows])
        if to:
            write_text(to, table)
        elif not as_json:
            output.say(table.rstrip())
        if labels and set(map(key, labels)) & set(map(key, names)):
            right = sum(key(label) == key(name) for label, name in zip(labels, answer["predictions"], strict=True))
            output.note(f"{right} of {len(labels)} agree with the labels in {features}.")
