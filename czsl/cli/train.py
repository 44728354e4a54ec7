from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import click

from czsl.cli import options, output
from czsl.errors import InputError
from czsl.labels import duration, marks

if TYPE_CHECKING:
    from czsl.protocol.stream import Stage, Stream
    from czsl.recipe import Recipe
    from czsl.run import Run


@click.command("train")
@click.option("--config", type=options.UserPath(), help="A file from `czsl export`. Other flags override it.")
@click.option("--on", type=options.one_of("val", "test"), default="test", help="The images to score. Default: test.")
@options.run_flags(several=False)
@options.out
@options.as_json
def command(on: "Stage", **flags: Any) -> None:
    """Run one configuration, without Ray. For test, it trains on train + validation."""
    with output.answer(flags["as_json"]) as answer:
        recipe = _recipe(flags)
        from czsl.data.source import load
        from czsl.files import safe_name, write_json
        from czsl.hashing import digest
        from czsl.protocol.metrics import METRICS
        from czsl.protocol.stream import build_stream

        flags["out"].mkdir(parents=True, exist_ok=True)
        dataset, source = load(recipe.data, flags["data_root"])
        recipe, stream = replace(recipe, data=source), build_stream(dataset, recipe.protocol, on)
        if recipe.config.seen_offset == "auto" and on == "test":
            output.note("Solving for the seen offset on validation images first.")
            recipe = _train(recipe, build_stream(dataset, recipe.protocol, "val")).result().recipe
        del dataset
        run = _train(recipe, stream)
        result = run.result()
        answer |= {**result.summary(), "on": on}

        output.say(f"\n{recipe.method} on {source.label}: {recipe.protocol.describe()}, seed {recipe.seed}")
        output.say(f"Scored on {on} images ({', '.join(marks(answer))}), in {duration(result.seconds)}:")
        output.table(list(METRICS), [["–" if answer[name] is None else f"{answer[name]:.2f}" for name in METRICS]])
        name = safe_name(f"{source.dataset}-{recipe.method}-{on}") + f"-{digest(answer['config'])[:8]}.json"
        write_json(
            flags["out"] / "train" / name, {**answer, "classes": stream.class_names, "accuracy": result.accuracy()}
        )
        output.say(f"The accuracy of each class after each task is in {flags['out'] / 'train' / name}.")


def _recipe(flags: Mapping[str, Any]) -> "Recipe":
    if not flags["config"] and not flags["dataset"]:
        raise InputError("Give --config FILE, or --dataset NAME to train a method's defaults.")
    from czsl.data.source import named
    from czsl.methods import method_name
    from czsl.recipe import Recipe, read_recipe, resolve_config, resolve_protocol

    protocol, fixed = options.given(flags, *options.PROTOCOL_FLAGS), options.fixed_fields(flags)
    source = flags["dataset"] and named(flags["dataset"], flags["data_root"], flags["features"], flags["attributes"])
    method = method_name(flags["method"] or "icgzsl")
    if not flags["config"]:
        config = resolve_config(method, source.dataset, fixed, flags["quick"])
        return Recipe(
            method, source, resolve_protocol(source, protocol), config, flags["seed"] or 0, quick=flags["quick"]
        )

    stored = read_recipe(flags["config"])
    if flags["method"] and method != stored.method:
        raise InputError(f"{flags['config']} configures {stored.method}, not {method}. Leave out --method.")
    files = options.given(flags, "features", "attributes")
    if not source or (source.dataset == stored.data.dataset and not source.folder):
        source = replace(stored.data, **files)
        if source != stored.data:
            source = replace(source, fingerprint=None)
    kept = asdict(stored.protocol)
    if protocol.get("setting", kept["setting"]) != kept["setting"] and "offline" in (
        protocol["setting"],
        kept["setting"],
    ):
        del kept["tasks"]
    changed = replace(
        stored, data=source, protocol=resolve_protocol(source, kept | protocol), **options.given(flags, "seed", "quick")
    )
    return changed.with_params(stored.config.quick if flags["quick"] else {}).with_params(fixed)


def _train(recipe: "Recipe", stream: "Stream") -> "Run":
    from czsl.run import Run

    run, tasks = Run(recipe, stream), stream.schedule.tasks
    with output.progress_bar("Training") as progress:
        progress(0, tasks)
        while not run.finished:
            run.step()
            output.note(f"[{run.evaluation.tasks_done}/{tasks}] tasks learnt, {duration(run.seconds)}")
            progress(run.evaluation.tasks_done, tasks)
    return run
