"""The flags that commands share."""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from czsl.errors import InputError, canonical
from czsl.fields import seconds

if TYPE_CHECKING:
    from czsl.data.tables import Hints

Decorator = Callable[[Any], Any]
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

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return seconds(value)
        except InputError as error:
            self.fail(str(error))


class Amount(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.")


class Command(click.Command):
    """Of a flag that is given twice, click would keep the last value and drop the first in silence."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [each for each in self.params if isinstance(each, click.Option)]
        repeatable = [
            click.Option([*each.opts, str(each.name)], multiple=True, is_flag=each.is_flag) for each in options
        ]
        shadow = click.Command(None, params=[*repeatable, click.Argument(["rest_"], nargs=-1)], add_help_option=False)
        values = shadow.make_context(None, [*args], resilient_parsing=True, ignore_unknown_options=True).params
        for option in options:
            if not option.multiple and len(typed := dict.fromkeys(values.get(str(option.name)) or ())) > 1:
                raise click.UsageError(
                    f"{option.opts[0]} is given as both {' and '.join(map(str, typed))}. Keep one.", ctx
                )
        return super().parse_args(ctx, args)


class Group(click.Group):
    command_class = Command


def together(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def one_of(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


def given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were typed. Their names are the keywords of the Python interface."""
    return {name: value for name, value in flags.items() if value is not False and value not in (None, (), {})}


def hints(flags: dict[str, Any]) -> "Hints":
    """Takes those of `table_flags` out of `flags`."""
    from czsl.data.tables import Hints

    return Hints(**{name: flags.pop(name) for name in Hints.__dataclass_fields__ if name in flags})


def _assignments(ctx: click.Context, param: click.Parameter, typed: tuple[str, ...]) -> dict[str, str]:
    if wrong := [text for text in typed if "=" not in text]:
        raise click.BadParameter(f"'{wrong[0]}' must be KEY=VALUE, with no spaces, as in epochs=5.")
    chosen: dict[str, tuple[str, str]] = {}
    for key, _, value in (text.partition("=") for text in typed):
        _, first = chosen.setdefault(canonical(key), (key.strip(), value.strip()))
        if first != value.strip():
            raise click.BadParameter(f"{key.strip()} is given as both {first} and {value.strip()}. Keep one.")
    return dict(chosen.values())


def _is_path(text: str) -> bool:
    return os.path.exists(text) or os.path.isfile(os.path.expanduser(text.rpartition(":")[0]))  # noqa: PTH110, PTH111, PTH113


def _lists(ctx: click.Context, param: click.Parameter, typed: tuple[str, ...]) -> tuple[str, ...]:
    groups = ([text] if "=" in text or _is_path(text) else text.split(",") for text in typed)
    return tuple(name.strip() for group in groups for name in group if name.strip())


fixed_fields = click.option("--set", multiple=True, metavar="KEY=VALUE", callback=_assignments, help="Fixes a field.")
quick = click.option("--quick", is_flag=True, help="The method's reduced budget, recorded as such.")


def run_flags(several: bool, method: bool = True) -> Decorator:
    """What to run. None has a default here, so that as filters only the typed ones count."""
    many: dict[str, Any] = {"multiple": True, "callback": _lists} if several else {}
    more = " Repeat it, or use commas, for several." if several else ""
    methods = f"icgzsl (default), another, path/to/file.py:Class or module:Class.{more}"
    seed = click.IntRange(0, 2**32 - 1)
    return together(
        click.option("--dataset", metavar="NAME", help=f"sun, cub, awa1, awa2, apy, demo, or a folder.{more}", **many),
        click.option("--method", metavar="NAME", help=methods, **many) if method else together(),
        click.option("--data-root", type=UserPath(), help="The folder that holds the datasets. Default: $CZSL_DATA."),
        click.option("--features", metavar="NAME", help="The feature file. Default: res101, or the only one."),
        click.option(
            "--attributes",
            metavar="NAME",
            help="The class descriptions, NAME_splits.mat, or A+B for both. Default: att.",
        ),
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
        fixed_fields,
        click.option("--precision", type=one_of("float32", "bf16"), help="Short for --set precision=VALUE."),
        quick,
        click.option(
            "--folds", type=click.IntRange(1, 10), metavar="K", help="Validate on K folds, at K times the cost."
        ),
        click.option("--skip-last-task", is_flag=True, help="Static mHA does not need it. mSA and BWT are then null."),
    )


out = click.option(
    "--out", type=UserPath(file_okay=False), default=DEFAULT_OUT, help="The results folder. Default: runs."
)
metrics = click.option(
    "--metrics",
    "--metric",
    multiple=True,
    metavar="A,B",
    help="Of mSA, mUA, mHA, BWT, forgetting, top1, mAUC, lastH, memory, parameters and seconds.",
)
decimal = click.option("--decimal", type=click.Choice([",", "."]), help="A table's decimal mark, where it is in doubt.")
encoding = click.option("--encoding", metavar="NAME", help="Of text files, such as cp1251 or gbk. Default: UTF-8.")
table_flags = together(
    encoding,
    decimal,
    click.option("--label-column", metavar="TITLE", help="The column with each image's class."),
    click.option(
        "--header",
        multiple=True,
        is_flag=False,
        flag_value="yes",
        metavar="yes|no",
        help="Whether a first row of numbers is a header. FILE:yes is for one file.",
    ),
    click.option("--name-column", metavar="TITLE", help="The column of the attribute table that names the classes."),
    click.option("--drop", multiple=True, metavar="TITLE", help="A column to leave out. Repeat it for several."),
    click.option("--keep", multiple=True, metavar="TITLE", help="A column to use although it looks like a numbering."),
    click.option("--classes-in", type=one_of("rows", "columns"), help="Where the attribute table has its classes."),
    click.option(
        "--class-names",
        type=UserPath(exists=True, dir_okay=False),
        help="A list that names a matrix's rows, and numbered labels.",
    ),
    click.option("--features-array", metavar="NAME", help="The array that holds the features."),
    click.option("--labels-array", metavar="NAME", help="The array that holds the labels."),
)
force = click.option("--force", is_flag=True, help="Replace files that czsl did not write, or that were edited.")
as_json = click.option("--json", is_flag=True, help="Print one JSON object, and all else to standard error.")
study_flags = together(
    run_flags(several=True),
    click.option(
        "--space", metavar="FILE", help="A search space, or a bundled one such as wide. Default: the method's."
    ),
    click.option("--objective", type=one_of(*OBJECTIVES), help="The metric to maximise. Default: mHA."),
    click.option("--pareto", is_flag=True, help="Search for accuracy against memory."),
    out,
)
stored_study_flags = together(
    study_flags, click.option("--study", metavar="ID", help="One study, by its id or its name.")
)
device = click.option("--device", type=one_of("auto", "cpu", "cuda"), help="Default: auto, a GPU if there is one.")
harmless_edit = click.option(
    "--harmless-edit", is_flag=True, help="Vouch that a change of your code, torch or NumPy changes no score."
)
mlflow_experiment = click.option(
    "--mlflow-experiment",
    metavar="NAME",
    help="Where runs go in MLflow. Default: $MLFLOW_EXPERIMENT_NAME, or the dataset's.",
)
include = click.option(
    "--include", multiple=True, metavar="PATH", help="A further file or folder that your method needs on the cluster."
)
resource_flags = together(
    click.option(
        "--in-process", is_flag=True, help="One run at a time, without Ray, so that print and breakpoint() work."
    ),
    device,
    click.option("--gpus-per-trial", type=Amount(0, 1), help="A share of a GPU. Default: 0.25 if there is one."),
    click.option("--cpus-per-trial", type=Amount(0.001), help="Also the trial's thread count. Default: 1."),
    click.option("--max-concurrent", type=click.IntRange(1), help="The most trials at a time. Default: all that fit."),
    click.option("--cpus", type=click.IntRange(1, 4096), help="The CPUs of this machine to use. Default: all."),
    click.option("--gpus", type=click.IntRange(0, 64), help="The GPUs of this machine to use. Default: all."),
    click.option("--address", metavar="HOST:PORT", help="Join this Ray cluster, or `auto`, instead of starting Ray."),
    include,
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
