"""What an experiment asks for: rows × datasets.

A comparison, a sweep and an experiment's file each make one `ExperimentSpec`, in `from_request.py` and `spec_file.py`.
`design.py` writes a spec back as a file.
"""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from czsl import fields
from czsl.data.source import Source
from czsl.errors import InputError, canonical, choose
from czsl.methods.loader.method import Method
from czsl.options import ExperimentOptions
from czsl.protocol.predictions import OwnMetric
from czsl.protocol.settings import Protocol

MAX_ROWS = 1000
MAX_RUNS = 200_000
PROTOCOL_OPTIONS = tuple(Protocol.__dataclass_fields__)
OPTIONS = (*PROTOCOL_OPTIONS, "features", "attributes")


@dataclass(frozen=True)
class Settings:
    """Fields of a method's config, and options of the protocol and the data."""

    set: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def protocol(self) -> dict[str, Any]:
        """The options without those that choose a dataset's files."""
        return {name: value for name, value in self.options.items() if name in PROTOCOL_OPTIONS}


@dataclass(frozen=True)
class Row:
    label: str
    method: Method | None
    settings: Settings = field(default_factory=Settings)
    space: object = None
    lacks: str | None = None  # why czsl cannot run it
    only: Sequence[str] | None = None  # the labels of the columns that it is in
    published: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by column and metric
    varied: Mapping[str, Any] = field(default_factory=dict)
    stem: str = ""  # its label without what is varied
    against: str | None = None  # the row that it is judged against, as typed

    @classmethod
    def of(cls, method: Method, chosen: Mapping[str, Any], space: object = None, label: object = None) -> "Row":
        """Makes a row, labelled by its method and the values that it fixes."""
        parsed = fields.parse_all(method.load().config_class, chosen)
        return cls(str(label or f"{method.label} {spelt(parsed)}".strip()), method, Settings(parsed), space)

    def over(self, vary: Mapping[str, Sequence[Any]]) -> list["Row"]:
        """A row for each combination of the values."""
        axes = dict(self._axis(name, values) for name, values in vary.items())
        if len(axes) < len(vary):
            raise InputError("One hyperparameter is varied twice. List its values once.")
        if (count := math.prod(map(len, axes.values()))) > MAX_ROWS:
            raise InputError(f"Those values make {count:,} rows, and the limit is {MAX_ROWS:,}. Try `czsl search`.")
        return [self.at(dict(zip(axes, values, strict=True))) for values in itertools.product(*axes.values())]

    def at(self, varied: Mapping[str, Any]) -> "Row":
        options = {name: value for name, value in varied.items() if name in OPTIONS}
        chosen = {name: value for name, value in varied.items() if name not in OPTIONS}
        settings = Settings({**self.settings.set, **chosen}, {**self.settings.options, **options})
        label = f"{self.label} {spelt(varied)}".strip()
        return replace(self, label=label, settings=settings, varied=varied, stem=self.label)

    def _axis(self, given: str, values: Sequence[Any]) -> tuple[str, list[Any]]:
        assert self.method
        instead = {"seed": "`--seeds N`", "method": "`czsl compare`", "dataset": "several `--dataset`"}
        if canonical(given) in instead:
            raise InputError(f"To vary the {canonical(given)}, use {instead[canonical(given)]}.")
        config_class = self.method.load().config_class
        name = choose("hyperparameter", given, [*(each.name for each in dataclasses.fields(config_class)), *OPTIONS])
        if not isinstance(values, list | tuple) or not values:
            raise InputError(f"The values of {name} must be a list, not {values!r}.")
        owner: type = config_class
        if name in OPTIONS:
            owner = Protocol if name in PROTOCOL_OPTIONS else Source
        parsed = [fields.parse(owner, name, None if canonical(value) == "null" else value) for value in values]
        if twice := [value for value, count in Counter(map(str, parsed)).items() if count > 1]:
            raise InputError(f"{name} lists {twice[0]} twice. Commas part the values, so write 0.5 with a point.")
        return name, parsed


@dataclass(frozen=True)
class Column:
    label: str | None  # None takes the dataset's
    source: Source | None
    settings: Settings = field(default_factory=Settings)
    lacks: str | None = None


@dataclass(frozen=True)
class ExperimentSpec:
    name: str
    title: str
    rows: Sequence[Row]
    columns: Sequence[Column]
    options: ExperimentOptions
    shared: Settings = field(default_factory=Settings)  # the priority is: the row's, `from_cli`, the column's, these
    from_cli: Settings = field(default_factory=Settings)
    run: Mapping[str, Any] = field(default_factory=dict)  # the RunOptions that were given
    tune_on: Source | None = None
    metrics: Sequence[str] = ("mSA", "mUA", "mHA")
    curve: str | None = None
    paper: str | None = None  # whose figures it holds
    notes: Sequence[str] = ()
    against: str | None = None  # the baseline of the rows that name none, as typed
    is_sweep: bool = False  # whether its rows are the values of a hyperparameter, among which a user would choose
    calibrate: bool = False  # whether rows choose an offset even if no row's method is calibrated by default
    own_metrics: Sequence[OwnMetric] = ()
    fingerprints: Mapping[str, str] = field(default_factory=dict)  # that the columns' data must have, by their labels

    def __post_init__(self) -> None:
        options = self.options
        for column in self.columns:
            labels = Counter(row.label for row in self.rows_of(column))
            if twice := [label for label, count in labels.items() if count > 1]:
                raise InputError(f"Two rows are called '{twice[0]}'. Drop one, or give each a label of its own.")
        if len(self.rows) > MAX_ROWS:
            raise InputError(f"It has {len(self.rows):,} rows, and the limit is {MAX_ROWS:,}.")
        runs = len(self.rows) * len(self.columns) * options.orders * options.seeds * (1 + options.trials)
        if runs > MAX_RUNS:
            raise InputError(f"That would be {runs:,} runs, and the limit is {MAX_RUNS:,}.")
        if self.tune_on and not options.trials:
            raise InputError(
                "`--tune-on` says where the searches run, but this experiment has no search. Give `--trials N`."
            )
        if options.trials and options.on == "val" and not self.tune_on:
            raise InputError(
                "The validation images select the configurations, so they cannot judge them fairly. "
                "Give `--on test`, or `--trials 0`."
            )
        for given in filter(None, {self.against, *(row.against for row in self.rows)}):
            self.label_of(given)
        if own := [row.label for row in self.rows if row.against and self.label_of(row.against) == row.label]:
            raise InputError(f"The row '{own[0]}' is to be judged against itself. Name another row.")

    @property
    def methods(self) -> list[Method]:
        return list(dict.fromkeys(row.method for row in self.rows if row.method))

    @property
    def ranked(self) -> bool:
        """Whether the table marks the best row. To choose a hyperparameter by its test score is to tune on test."""
        return not (self.is_sweep and self.options.on == "test")

    def options_of(self, column: Column) -> dict[str, Any]:
        """Returns the options of the protocol and the data in a column, unless a row has its own."""
        return {**self.shared.options, **column.settings.options, **self.from_cli.options}

    def selection_by(self, select_on: str, trials: int) -> str:
        """Says how a tuned cell's configurations are selected."""
        pruning = "" if self.options.pruner == "none" else " with pruning"
        elsewhere = f" of {self.tune_on.label}" if self.tune_on else ""
        return f"best val {self.options.objective} of {trials} trials{pruning}, on {select_on}{elsewhere}"

    def label_of(self, given: str) -> str:
        """Returns the label of the row that `given` names: by its label, or by its method if no other row has that."""
        labels = list(dict.fromkeys(row.label for row in self.rows if row.method))
        if given in labels:
            return given
        method = canonical(Path(given).name.replace(".py:", ":"))
        by_method = {
            row.label
            for row in self.rows
            if row.method and method in map(canonical, (row.method.label, row.method.name.rpartition(":")[2]))
        }
        if len(by_method) == 1 and canonical(given) not in map(canonical, labels):
            return by_method.pop()
        return choose("row", given, labels)

    def baselines(self, column: Column) -> dict[str, str]:
        """Maps each judged row to its baseline. Once a row names a baseline, only what was asked for is judged."""
        rows = [row for row in self.rows_of(column) if row.method]
        usual = self.against
        if not usual and rows and not any(row.against for row in self.rows):
            usual = rows[0].label
        named = {row.label: self.label_of(given) for row in rows if (given := row.against or usual)}
        return {label: baseline for label, baseline in named.items() if label != baseline}

    def rows_of(self, column: Column) -> list[Row]:
        """Returns a column's rows. A column that the user has put in place of the file's gets all of them."""
        rows = [row for row in self.rows if row.only is None or column.label in row.only]
        return rows or list({row.label: row for row in self.rows}.values())


def spelt(values: Mapping[str, Any]) -> str:
    """Writes values as KEY=VALUE with every digit, since the text tells rows apart."""

    def word(value: object) -> str:
        if isinstance(value, bool) or value is None:
            return {True: "true", False: "false", None: "null"}[value]
        return ",".join(map(word, value)) if isinstance(value, list | tuple) else str(value).removesuffix(".0")

    return " ".join(f"{name}={word(value)}" for name, value in values.items())
