"""The commands that take a saved model."""

from typing import Any

import click

import czsl
from czsl import options as o
from czsl.cli import options, output
from czsl.errors import InputError
from czsl.request import EvaluateRequest, LearnRequest, PredictRequest, RegisterRequest

saved_model = options.together(
    click.option(
        "--model",
        type=options.UserPath(exists=True, dir_okay=False),
        required=True,
        help="The model's file, from `czsl train --save` or `czsl learn`.",
    ),
    click.option(
        "--method",
        metavar="FILE.py:CLASS",
        help="Your own method that trained the model. This flag is needed unless you have already run the same code.",
    ),
    options.flags(o.Reuse),
    options.as_json,
)
on_device = click.option(
    "--device",
    type=options.one_of("auto", "cpu", "cuda"),
    help="The device to run on. Default: auto, which gives a free GPU to a model that was trained on a GPU.",
)


def _load(flags: dict[str, Any]) -> "czsl.Model":
    """Loads the model, and removes the flags that this takes from `flags`."""
    return czsl.load(
        flags.pop("model"),
        method=flags.pop("method"),
        harmless_edit=flags.pop("harmless_edit"),
        device=flags.pop("device", None),
    )


@click.command(cls=options.Command, short_help="Classify images with a saved model.")
@saved_model
@on_device
@options.flags(PredictRequest)
def predict(json: bool, **flags: Any) -> None:
    """Classify features or photographs with a saved model. You may describe other candidate classes.

    Without `--to`, the table goes to standard output.
    """
    with output.answer(json) as answer:
        model = _load(flags)
        found = model.predict_files(**options.given(flags))
        answer |= found.to_dict()
        if not (json or flags["to"]):
            output.say(found.to_csv().rstrip())
        if found.agreeing is not None:
            source = flags["features"] or flags["images"]
            output.note(f"{found.agreeing} of {len(found.images)} agree with the labels in {source}.")


@click.command(cls=options.Command, short_help="Measure a saved model's accuracy.")
@saved_model
@on_device
@options.flags(EvaluateRequest)
def evaluate(json: bool, **flags: Any) -> None:
    """Give a saved model's seen, unseen, harmonic and per-class accuracy on labelled features or photographs."""
    with output.answer(json) as answer:
        model = _load(flags)
        found = model.evaluate_files(**options.given(flags))
        answer |= found.to_dict()
        output.say(found)


@click.command(cls=options.Command, short_help="Teach a saved model one more task.")
@saved_model
@on_device
@options.flags(LearnRequest)
def learn(json: bool, **flags: Any) -> None:
    """Teach a saved model one more task, without the data of earlier tasks.

    If you give no images, the command only adds candidate classes to the model.
    """
    if not flags["to"]:
        raise InputError("Name a file for the new model with `--to`.")
    with output.answer(json) as answer:
        model = _load(flags)
        found = model.learn_files(**options.given(flags))
        answer |= {"model": str(flags["to"]), "tasks": found.tasks, "classes": found.classes}
        answer |= {"seen_offset": found.seen_offset, "memory": found.memory}
        seen = len({name for task in found.tasks for name in task["classes"]})
        output.say(
            f"The model in {flags['to']} has learnt {seen} classes in {len(found.tasks)} tasks, and chooses "
            f"among {len(found.classes)}."
        )


@click.command(cls=options.Command, short_help="Put a saved model into MLflow's registry.")
@saved_model
@click.option("--name", help="The model's name in the registry. Default: the dataset and the method, as in cub-gp-lda.")
@options.flags(RegisterRequest)
def register(json: bool, **flags: Any) -> None:
    """Put a saved model into MLflow's registry under the alias trained, so that MLflow can serve the model."""
    with output.answer(json) as answer:
        model = _load(flags)
        uri = model.register(**options.given(flags))
        answer |= {"registered": uri, "version": model.registered_version}
        output.say(f"In MLflow, the model is version {model.registered_version}, and {uri} now names that version.")
