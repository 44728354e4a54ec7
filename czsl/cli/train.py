from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from czsl.cli import options, output
from czsl.errors import InputError
from czsl.labels import duration, marks

if TYPE_CHECKING:
    from czsl.protocol.stream import Stage
    from czsl.recipe import Recipe
    from czsl.run import Result, Run


@click.command("train")
@click.option("--config", type=options.UserPath(), help="A file from `czsl export`. Other flags override it.")
@click.option("--on", type=options.one_of("val", "test"), default="test", help="The images to score. Default: test.")
@options.run_flags(several=False)
@click.option("--save", type=options.UserPath(dir_okay=False), help="Keep the model, for `czsl predict`.")
@click.option("--diagnostics", is_flag=True, help="Draw the analyses of ICGZSL's paper.")
@options.out
@options.as_json
def command(on: "Stage", save: Path | None, **flags: Any) -> None:
    """Run one configuration, without Ray. For test, it trains on train + validation."""
    with output.answer(flags["as_json"]) as answer:
        recipe = _recipe(flags)
        from czsl.data.source import load
        from czsl.files import check_writable, safe_name, write_json
        from czsl.hashing import digest
        from czsl.methods.parts.precision import warn_if_emulated
        from czsl.model import save_model
        from czsl.protocol.metrics import METRICS
        from czsl.protocol.stream import build_stream
        from czsl.run import Run, default_device

        dataset, source = load(recipe.data, flags["data_root"])
        recipe, stream = replace(recipe, data=source), build_stream(dataset, recipe.protocol, on)
        for folder in (flags["out"], *([save.parent] if save else [])):
            check_writable(folder)
        asked = asdict(recipe.config)
        if default_device().type == "cpu":
            warn_if_emulated(asked)
        if recipe.config.seen_offset == "auto" and on == "test":
            output.note("Solving for the seen offset on validation images first.")
            recipe = _train(Run(recipe, build_stream(dataset, recipe.protocol, "val"))).recipe
        del dataset
        run, diagnostics = Run(recipe, stream), None
        if flags["diagnostics"]:
            from czsl.report.diagnostics import Diagnostics

            diagnostics = Diagnostics(run)
        result = _train(run, diagnostics.observe if diagnostics else None)
        answer |= {**result.summary(), "on": on}

        output.say(f"\n{recipe.method} on {source.label}: {recipe.protocol.describe()}, seed {recipe.seed}")
        output.say(f"Scored on {on} images ({', '.join(marks(answer))}), in {duration(result.seconds)}:")
        output.table(list(METRICS), [["–" if answer[name] is None else f"{answer[name]:.2f}" for name in METRICS]])
        name = safe_name(f"{source.dataset}-{recipe.method}-{on}") + f"-{digest(answer['config'])[:8]}"
        record = flags["out"] / "train" / f"{name}.json"
        write_json(record, {**answer, "asked": asked, "classes": stream.class_names, "accuracy": result.accuracy()})
        output.say(f"The accuracy of each class after each task is in {record}.")
        if save:
            save_model(run, save)
            output.say(f"The model is in {save}.")
        if diagnostics:
            answer["diagnostics"] = {"distances": diagnostics.distances, "buffer_counts": diagnostics.buffer_counts}
            for picture in diagnostics.pictures():
                picture.save(record.with_suffix(""), ["svg", "pdf"])
            output.say(f"The diagnostics are in {record.with_suffix('')}.")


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


def _train(run: "Run", after_task: Callable[[], None] | None = None) -> "Result":
    tasks = run.stream.schedule.tasks
    with output.progress_bar("Training") as progress:
        progress(0, tasks)
        while not run.finished:
            run.step()
            if after_task:
                after_task()
            output.note(f"[{run.evaluation.tasks_done}/{tasks}] tasks learnt, {duration(run.seconds)}")
            progress(run.evaluation.tasks_done, tasks)
    return run.result()
