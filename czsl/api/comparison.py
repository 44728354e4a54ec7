"""The public Comparison, and the Forecast of one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl.api.calls import public_call
from czsl.api.comparison_summary import comparison_summary
from czsl.api.display import Shown
from czsl.api.keywords import PathLike
from czsl.api.reporting import write_report
from czsl.api.run import Run
from czsl.errors import InputError, choose
from czsl.fields import as_list, as_path, truth
from czsl.labels import MISSING, counted, duration
from czsl.report.tables.table import Table
from czsl.report.tables.terms import coverage
from czsl.storage.experiment import Cell, Contrast, Experiment
from czsl.storage.runs import Store
from czsl.storage.selection import Filter
from czsl.training.result import Result

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from czsl.workflows.plan import Cost


class Comparison(Shown):
    """The result of `czsl.compare`, `czsl.sweep` or `czsl.experiment`.

    A comparison has a *cell* for each row, such as a method, on each dataset. Each cell is run several times, and those
    runs are the cell's *repeats*. `Results.experiment` opens a stored comparison.

    Attributes:
        id: the comparison's id, which `--study` and `Results.experiment` take.
        notes: remarks that a reader of the scores should know.

    Example:
        >>> comparison = czsl.compare(
        ...     "demo", ["eszsl", "gp-lda"], trials=0, seeds=2, in_process=True, no_mlflow=True
        ... )
        >>> len(comparison.rows), len(comparison.repeats), comparison.errors
        (2, 4, [])
        >>> comparison.run("gp-lda", repeat=2).config["method"]
        'gp-lda'
        >>> comparison.report("comparison-report").name
        'index.html'
        >>> comparison.export("for-a-colleague").name
        'experiment.yaml'
    """

    def __init__(self, record: Experiment) -> None:
        self.record = record
        self.id = record.id
        self.notes = list(record.notes)

    @property
    def rows(self) -> "pandas.DataFrame":
        """A table with a row for each cell.

        Each metric has a column for its mean, such as `mHA`, and a column for its standard deviation, such as
        `mHA_std`. `difference` says how much the cell gains over its baseline row, in the metric that `objective`
        names. `low` and `high` are the ends of that gain's confidence interval. `set` holds the values that all the
        cell's repeats share, and `picks` holds what each repeat's search selected.
        """
        import pandas

        rows = []
        for row in self._rows():
            metrics = row.pop("metrics")
            difference = row.pop("difference") or {}
            scores = {name: found["mean"] for name, found in metrics.items() if found}
            scores |= {f"{name}_std": found["std"] for name, found in metrics.items() if found}
            judged = {
                "difference": difference.get("mean"),
                "low": difference.get("low"),
                "high": difference.get("high"),
            }
            for name, own in row.pop("own_differences").items():
                scores |= {f"{name}_difference": own["mean"], f"{name}_low": own["low"], f"{name}_high": own["high"]}
            rows.append({**row, **judged, "n": (metrics.get(self.record.objective) or {}).get("n", 0), **scores})
        return pandas.DataFrame(rows)

    @cached_property
    @public_call()
    def runs(self) -> list[Run]:
        """Every scored run, in the order of the rows of `repeats`."""
        record = self.record
        store = Store(record.out)

        def train_again(result: Result) -> Any:
            from czsl.workflows.train import train_again

            return train_again(result, record.out)

        return [
            Run(result, store.path(repeat.run), partial(train_again, result))
            for cell in record.cells
            for repeat, result in zip(cell.repeats, record.results(cell), strict=True)
        ]

    @property
    def repeats(self) -> "pandas.DataFrame":
        """A table of the scored runs, with their `label`, `dataset`, `repeat`, `seed`, `order_seed` and metrics."""
        import pandas

        places = [(cell, *each) for cell in self.record.cells for each in enumerate(cell.repeats, start=1)]
        return pandas.DataFrame(
            {"label": cell.label, "dataset": cell.dataset, "column": cell.column, "repeat": number}
            | {"seed": run.record.recipe.seed, "order_seed": repeat.recipe.protocol.order_seed}
            | {**run.metrics, **repeat.own_scores, "seconds": run.seconds}
            for (cell, number, repeat), run in zip(places, self.runs, strict=True)
        )

    @public_call()
    def run(self, label: str, dataset: str | None = None, repeat: int = 1) -> Run:
        """Finds one scored run of the comparison.

        Args:
            label: the label of the run's row, as in `rows`.
            dataset: the name of the run's dataset. You need this argument only if the comparison has several datasets.
            repeat: the number of the repeat, counted from 1.

        Returns:
            The `Run`.
        """
        table = self.repeats
        table = table[table.label == choose("row", label, table.label.unique())]
        if dataset is not None or table.column.nunique() > 1:
            by = "dataset" if table.dataset.nunique() == table.column.nunique() else "column"
            table = table[table[by] == choose("dataset", dataset, table[by].unique())]
        if repeat not in range(1, len(table) + 1):
            raise InputError(f"There is no repeat {repeat!r}. The row {label} has repeats 1 to {len(table)}.")
        return self.runs[table.index[repeat - 1]]

    @property
    def errors(self) -> list[str]:
        """An error message for each cell that failed."""
        return [f"{cell.label} failed on {cell.column}: {cell.error}" for cell in self.record.cells if cell.error]

    def report(self, to: PathLike | None = None, *, metrics: Sequence[str] | None = None, force: bool = False) -> Path:
        """Writes the comparison's tables and figures, and an HTML page that shows them.

        Args:
            to: the folder to write into. The default is `report` in the results folder.
            metrics: the names of the metrics to show in place of the usual metrics.
            force: whether to replace files that czsl did not write, or that were edited.

        Returns:
            The path of the report's HTML page.
        """
        return write_report(self.record.out, Filter({"study": self.record.folder.name}), to, metrics, force)

    @public_call()
    def figures(self) -> "dict[str, Figure]":
        """Returns the comparison's Matplotlib figures in a dict, by name.

        Depending on the comparison, the names are `accuracy` (after each task), `differences`, `budget` (the score
        against the number of trials) and `curve` (the score against a sweep's values).
        """
        from czsl.report.figures.drawing import by_kind
        from czsl.report.figures.experiments import experiment_pictures

        return by_kind(experiment_pictures(self.record))

    @public_call()
    def export(self, to: PathLike, *, include: Sequence[PathLike] = (), force: bool = False) -> Path:
        """Writes a folder from which a colleague can run the comparison again.

        Args:
            to: the folder to write.
            include: further files or folders that your method reads. Otherwise only the method's Python files are
                copied.
            force: whether to replace files that czsl did not write, or that were edited.

        Returns:
            The path of the experiment file in that folder, which `czsl.experiment` takes.
        """
        from czsl.report.handover import write_handover

        folder = as_path(to, "to")
        write_handover(self.record, folder, truth("force", force), [str(path) for path in as_list(include)])
        return folder / "experiment.yaml"

    def parts(self) -> list[Table | str]:
        return comparison_summary(self.record)

    def to_dict(self) -> dict[str, Any]:
        """Returns the dict that the command prints with `--json`."""
        record = self.record
        facts = {"experiment": record.folder.name, "on": record.stage, "objective": record.objective}
        return {
            **facts,
            "seeds": record.seeds,
            "orders": record.orders,
            "notes": self.notes,
            "findings": {column: record.finding(column) for column in record.columns},
            "rows": self._rows(),
            "margin": record.margin,
            "overall": [
                {"label": each.label, "columns": each.columns, **self._judgement(each.contrast)}
                for each in record.overall
            ],
            "covers": coverage(record),
        }

    def _rows(self) -> list[dict[str, Any]]:
        return [{**_row(cell), **self._judgement(cell.contrast)} for cell in self.record.cells]

    def _judgement(self, contrast: Contrast | None) -> dict[str, Any]:
        objective = self.record.objective
        margin = self.record.margin
        return {
            "difference": contrast and asdict(contrast),
            "distinguishable": contrast and contrast.distinguishable,
            "verdict": contrast and contrast.verdict(objective),
            "no_worse": contrast.no_worse_than(margin, objective) if contrast and margin else None,
        }


@dataclass(frozen=True, repr=False)
class Forecast(Shown):
    """An estimate of what a search or a comparison would cost. A call with `dry_run=True` returns a forecast.

    Example:
        >>> forecast = czsl.search("demo", "gp-lda", trials=3, in_process=True, dry_run=True)
        >>> forecast.runs, forecast.slots
        (3, 1)
    """

    costs: Sequence["Cost"]  # the number of runs and their time, for each method on each dataset
    slots: int  # how many runs this machine trains at a time
    notes: Sequence[str] = ()  # advice on the planned work
    is_search: bool = False  # whether the call is a search, whose finished trials are left out of the count

    @property
    def runs(self) -> int:
        """The number of runs that the call would make. The trials that a resumed study already has do not count."""
        return sum(cost.runs for cost in self.costs)

    @property
    def seconds(self) -> float:
        """The estimated time from the start of the call to its end, in seconds."""
        return sum(cost.seconds or 0 for cost in self.costs) / self.slots

    def parts(self) -> list[Table | str]:
        rows = [
            [
                cost.cell.column,
                cost.cell.label,
                str(cost.runs),
                MISSING if cost.seconds is None else duration(cost.seconds),
            ]
            for cost in self.costs
            if cost.runs
        ]
        runs = counted(self.runs, "run")
        sentences = [f"The command would train {runs} in about {duration(self.seconds)}, {self.slots} at a time."]
        if any(cost.seconds is None for cost in self.costs):
            sentences.append("That time leaves out the rows that cannot be timed in advance.")
        if lacking := sum(bool(cost.cell.lacks) for cost in self.costs):
            sentences.append(f"{counted(lacking, 'cell')} of the table cannot be run here.")
        if self.is_search:
            sentences.append("Trials that the search has already finished are not counted.")
        else:
            sentences.append("If an earlier command stored some of these runs, czsl reuses them and needs less time.")
        sentences.append("Nothing has been trained.")
        caption = "The times are estimated from a few batches of each method:"
        table = Table("forecast", caption, ["Data", "Method", "Runs", "Time"], rows)
        return [table, " ".join(sentences), *self.notes]

    def to_dict(self) -> dict[str, Any]:
        """Returns the dict that the command prints with `--json`."""
        rows = [{**_row(cost.cell), "runs": cost.runs, "seconds": cost.seconds} for cost in self.costs]
        return {"runs": self.runs, "seconds": self.seconds, "rows": rows, "notes": list(self.notes)}


def _state(cell: Cell) -> str:
    if cell.error:
        return "failed"
    return "not run" if cell.lacks or not cell.metrics else "complete"


def _row(cell: Cell) -> dict[str, Any]:
    return {
        "label": cell.label,
        "dataset": cell.dataset,
        "method": cell.method,
        "set": {**cell.set, **cell.shared_params},
        "metrics": {name: found and asdict(found) for name, found in cell.metrics.items()},
        "column": cell.column,
        "state": _state(cell),
        "error": cell.error or cell.lacks,
        "selection": cell.selection,
        "marks": list(cell.marks),
        "searched": list(cell.searched),
        "picks": [dict(repeat.picked) for repeat in cell.repeats],
        "seen_offsets": [repeat.recipe.seen_offset for repeat in cell.repeats],
        "published": dict(cell.published),
        "own_differences": {
            name: {**asdict(each), "verdict": each.verdict(name)} for name, each in cell.own_contrasts.items()
        },
    }
