"""The flags that commands share."""

import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]
PROTOCOL_FLAGS = ("setting", "tasks", "classes", "split", "split_seed", "order_seed", "select_on")
OBJECTIVES = ("mHA", "mUA", "mSA", "top1", "mAUC")
DEFAULT_OUT = Path("runs")


class UserPath(click.Path):
    def __init__(self, **options: Any) -> None:
        super().__init__(path_type=Path, **options)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(Path(value).expanduser(), param, ctx)  # no shell expands the ~ of --out=~/runs


class Duration(click.ParamType):
    """In seconds."""

    name = "duration"
    UNITS: Mapping[str, int] = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if isinstance(value, float):
            return value
        text = str(value).lower().replace(" ", "")
        if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d)", text):
            text = "{}h{}m{}s".format(*clock.groups())
        part = r"(\d+(?:\.\d+)?)(min|[smhd])"
        if re.fullmatch(r"\d+(\.\d+)?", text):
            return float(text)
        if not re.fullmatch(f"({part})+", text):
            self.fail(f"'{value}' is not a length of time. Write seconds, or 45m, 2h, 1h30m, 3d or 01:30:00.")
        return sum(float(number) * self.UNITS[unit] for number, unit in re.findall(part, text))


class Amount(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.")


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def one_of(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


def given(flags: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """Those of the flags that were typed."""
    return {name: flags[name] for name in names if flags[name] is not False and flags[name] not in (None, ())}


def fixed_fields(flags: Mapping[str, Any]) -> dict[str, str]:
    return {**flags["fixed"], **given(flags, "precision")}


def _assignments(ctx: click.Context, param: click.Parameter, typed: tuple[str, ...]) -> dict[str, str]:
    if wrong := [text for text in typed if "=" not in text]:
        raise click.BadParameter(f"'{wrong[0]}' must be KEY=VALUE, with no spaces, as in epochs=5.")
    return {key.strip(): value.strip() for key, _, value in (text.partition("=") for text in typed)}


def _lists(ctx: click.Context, param: click.Parameter, typed: tuple[str, ...]) -> tuple[str, ...]:
    groups = ([text] if Path(text).exists() else text.split(",") for text in typed)
    return tuple(name.strip() for group in groups for name in group if name.strip())


def run_flags(several: bool) -> Decorator:
    """What to run. None has a default here, so that as filters only the typed ones count."""
    many: dict[str, Any] = {"multiple": True, "callback": _lists} if several else {}
    more = " Repeat it, or use commas, for several." * several
    seed = click.IntRange(0, 2**32 - 1)
    return together(
        click.option("--dataset", metavar="NAME", help=f"sun, cub, awa1, awa2, apy, demo, or a folder.{more}", **many),
        click.option(
            "--method", metavar="NAME", help=f"icgzsl (default), another, or package.module:Class.{more}", **many
        ),
        click.option("--data-root", type=UserPath(), help="The folder that holds the datasets. Default: $CZSL_DATA."),
        click.option("--features", metavar="NAME", help="The feature file. Default: res101, or the only one."),
        click.option("--attributes", metavar="NAME", help="The class descriptions, NAME_splits.mat. Default: att."),
        click.option(
            "--setting", type=one_of("static", "dynamic", "offline"), help="How classes arrive. Default: static."
        ),
        click.option("--tasks", type=int, help="The number of tasks. Default: the dataset's usual one."),
        click.option("--classes", type=int, metavar="N", help="Use only the first N classes."),
        click.option("--split", type=one_of("stratified", "reference"), help="reference is that of ICGZSL's code."),
        click.option("--split-seed", type=seed, metavar="N", help="Seeds the image split. Default: 0."),
        click.option("--order-seed", type=seed, metavar="N", help="Shuffles the class order. Default: label order."),
        click.option(
            "--select-on", type=one_of("stream", "prefix"), help="Validate on all tasks (default), or the first."
        ),
        click.option("--seed", type=seed, metavar="N", help="Seeds the learner and the sampler. Default: 0."),
        click.option(
            "--set", "fixed", multiple=True, metavar="KEY=VALUE", callback=_assignments, help="Fixes a field."
        ),
        click.option("--precision", type=one_of("float32", "bf16"), help="Short for --set precision=VALUE."),
        click.option("--quick", is_flag=True, help="The method's reduced budget, recorded as such."),
    )


out = click.option(
    "--out", type=UserPath(file_okay=False), default=DEFAULT_OUT, help="The results folder. Default: runs."
)
decimal = click.option("--decimal", type=click.Choice([",", "."]), help="A table's decimal mark, where it is in doubt.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and all else to standard error.")
study_flags = together(
    run_flags(several=True),
    click.option(
        "--space", metavar="FILE", help="A search space, or a bundled one such as wide. Default: the method's."
    ),
    click.option("--objective", type=one_of(*OBJECTIVES), help="The metric to maximise. Default: mHA."),
    click.option("--pareto", is_flag=True, help="Search for accuracy against memory."),
    out,
)
stored_study_flags = together(study_flags, click.option("--study", metavar="ID", help="One study, by its id."))
resource_flags = together(
    click.option("--gpus-per-trial", type=Amount(0, 1), help="A share of a GPU. Default: 0.25 if there is one."),
    click.option("--cpus-per-trial", type=Amount(0.001), help="Also the trial's thread count. Default: 1."),
    click.option("--max-concurrent", type=click.IntRange(1), help="The most trials at a time. Default: all that fit."),
    click.option("--cpus", type=click.IntRange(1, 4096), help="The CPUs of this machine to use. Default: all."),
    click.option("--gpus", type=click.IntRange(0, 64), help="The GPUs of this machine to use. Default: all."),
    click.option("--address", metavar="HOST:PORT", help="Join this Ray cluster, or `auto`, instead of starting Ray."),
    click.option("--wait-for-nodes", type=Duration(), help="How long to wait for a node that fits a trial."),
    click.option("--checkpoints", metavar="PLACE", help="A folder or bucket that every node reaches."),
    click.option(
        "--checkpoint-every", type=Duration(), help="The least time between a trial's checkpoints. Default: 5m."
    ),
)
effort_flags = together(
    click.option("--top", type=click.IntRange(1, 100), help="Leaders to rerun when confirming. Default: 3."),
    click.option("--seeds", type=click.IntRange(1, 100), help="Fresh validation seeds for each. Default: 3."),
    click.option("--test-seeds", type=click.IntRange(2, 100), help="Seeds of the test runs. Default: 5."),
)
