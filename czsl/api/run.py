"""The public Run."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl.api.calls import public_call
from czsl.api.display import Shown
from czsl.api.explaining import define_metrics
from czsl.api.keywords import MetricLike, PathLike
from czsl.api.model import Model
from czsl.errors import InputError, choose
from czsl.fields import as_path, truth
from czsl.overwriting import write_for_user
from czsl.protocol.metrics import SHOWN
from czsl.protocol.predictions import predictions
from czsl.report.entries import Entry
from czsl.report.tables import summaries
from czsl.report.tables.table import Table
from czsl.storage.experiment import measured, measures
from czsl.training.config_file import config_text
from czsl.training.result import Result

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from czsl.training.model import TrainedModel

log = logging.getLogger(__name__)


class Run(Shown):
    """One trained and scored configuration. Get a run from `czsl.train` or `Comparison.run`.

    Attributes:
        metrics: each metric in percent, by name. A metric that is undefined is None.
        config: the dict that repeats this run, with `czsl.train(config=...)`.
        seconds: how long the training took.
        marks: labels such as `calibrated`, which a reader must know before comparing this run with another run.
        path: the file that has each class's accuracy after each task.
        diagnostics: the analyses that `diagnostics=True` asks for, or None.
        registered: the model's URI in MLflow after `register=True`, or None.
        registered_version: the number of that model's version in MLflow, or None.

    Example:
        >>> run = czsl.train("demo", "eszsl")
        >>> run.per_class.shape
        (5, 40)
        >>> list(run.measure("mHA", "mAUC"))
        ['mHA', 'mAUC']
        >>> run.confusion(task=2).shape
        (40, 40)
        >>> figure = run.plot_confusion("confusion.png")
        >>> run.export("run.yaml")
    """

    def __init__(
        self,
        result: Result,
        path: Path,
        train_again: Callable[[], "tuple[Result, TrainedModel]"],
        model: "TrainedModel | None" = None,
    ) -> None:
        self.record = result
        self.path = path
        self._train_again = train_again
        self._model = model
        self.metrics: dict[str, Any] = dict(result.metrics)
        self.config: dict[str, Any] = result.config
        self.seconds = result.seconds
        self.marks = result.marks
        self.diagnostics: Mapping[str, Any] | None = None
        self.registered: str | None = None
        self.registered_version: int | None = None
        self._shown: Sequence[str] = SHOWN

    @property
    def curves(self) -> "pandas.DataFrame":
        """A table of the seen, unseen and harmonic accuracy after each task."""
        import pandas

        columns = {name: dict(enumerate(values, start=1)) for name, values in self.record.curves.items()}
        return pandas.DataFrame(columns).rename_axis("task")

    @property
    def logs(self) -> "pandas.DataFrame":
        """A table of the numbers that the learner gave to `self.log`. Each row has a mean over consecutive steps."""
        import pandas

        rows = [(name, *point) for name, points in self.record.logs.items() for point in points]
        return pandas.DataFrame(rows, columns=["name", "task", "step", "value"])

    @property
    def predictions(self) -> "pandas.DataFrame":
        """A table with a row for each `task`, counted from 1, and each scored `image`, counted from 0 in the dataset.

        `true` and `predicted` are class names, and `seen` says whether the true class had been learnt. `best_seen` and
        `best_unseen` are the likeliest seen class and the likeliest unseen class. `gap` is the score of `best_seen`
        minus the score of `best_unseen`, before any seen offset is subtracted. So you can compute the prediction for
        any other offset: `best_seen` wins if `gap` is at least that offset.
        """
        return predictions(*self._with_predictions().scored)

    @property
    def per_class(self) -> "pandas.DataFrame":
        """Each class's accuracy in percent: a row for each task, and a column for each class that has scored images."""
        table = self.predictions
        right = 100.0 * (table["true"] == table["predicted"])
        return right.groupby([table["task"], table["true"]], sort=False).mean().unstack()[table["true"].unique()]

    @public_call()
    def confusion(self, task: int | None = None) -> "pandas.DataFrame":
        """Computes the confusion matrix after one task.

        Args:
            task: the task's number, counted from 1. The default is the last task.

        Returns:
            A table of image counts, with a row for each true class and a column for each predicted class.
        """
        import pandas

        evaluation = self._with_predictions().scored[0]
        task = self._task(task)
        assert evaluation.class_names is not None
        sides = evaluation.schedule.seen_classes(task - 1), evaluation.schedule.unseen_classes(task - 1)
        names = [str(name) for side in sides for name in evaluation.class_names[side]]
        table = self.predictions
        table = table[table.task == task]
        return pandas.crosstab(table["true"], table["predicted"]).reindex(index=names, columns=names, fill_value=0)

    @public_call()
    def plot_confusion(self, to: PathLike | None = None, *, task: int | None = None, force: bool = False) -> "Figure":
        """Draws the confusion matrix after one task.

        Args:
            to: a PDF, SVG or PNG file to write. By default, no file is written.
            task: the task's number, counted from 1. The default is the last task.
            force: whether to replace files that czsl did not write, or that were edited.

        Returns:
            The Matplotlib figure.
        """
        from czsl.report.figures.confusion import confusion_picture
        from czsl.report.figures.drawing import styled

        counts = self.confusion(task)
        recipe = self.record.recipe
        task = self._task(task)
        title = f"{recipe.method.label} on {recipe.data.label}, {self.record.stage} images, after task {task}"
        seen = int(self.record.scored[0].schedule.seen[task - 1])
        with styled():
            picture = confusion_picture(counts.to_numpy(), list(counts), seen, f"{title}\n{recipe.protocol.describe()}")
            if to is not None:
                path = as_path(to, "to")
                kind = choose("kind of figure", path.suffix[1:], ["pdf", "svg", "png"])
                write_for_user(path, "figure", picture.content(kind), truth("force", force))
        return picture.figure

    @public_call()
    def figures(self) -> "dict[str, Figure]":
        """Returns a dict of Matplotlib figures: the `accuracy` after each task, and the `seen-unseen` curve."""
        from czsl.report.figures.drawing import by_kind
        from czsl.report.figures.runs import run_pictures

        return by_kind(run_pictures([Entry(self.record.recipe.method.label, "one run", [self.record], "")]))

    @public_call()
    def measure(self, *metrics: MetricLike) -> dict[str, Any]:
        """Computes further metrics, and adds them to the run's `metrics`.

        Args:
            *metrics: each metric's name, or your own function that takes the table `predictions`.

        Returns:
            A dict from each metric's name to its value.
        """
        self._shown, own = measures(metrics)
        self.metrics |= {each.name: each(*self._with_predictions().scored) for each in own}
        self.metrics |= {name: measured(self.record, name) for name in self._shown if name not in self.metrics}
        return {name: self.metrics[name] for name in self._shown}

    @cached_property
    def model(self) -> Model:
        """The trained model. czsl stores no model with a run, so for a reused run czsl first trains the model again."""
        if not self._model:
            self._train("A stored run has no model, so it is trained again.")
        assert self._model
        return Model(self._model)

    @public_call()
    def export(self, to: PathLike, *, force: bool = False) -> None:
        """Writes the run's config as YAML, for `czsl train --config`.

        Args:
            to: the file to write.
            force: whether to replace files that czsl did not write, or that were edited.
        """
        write_for_user(as_path(to, "to"), "config", config_text(self.config).encode(), truth("force", force))

    def parts(self) -> list[Table | str]:
        table = summaries.run_table(self.record, {name: self.metrics[name] for name in self._shown})
        return [table, "\n".join(define_metrics(list(self._shown), headings_explain=False))]

    def to_dict(self) -> dict[str, Any]:
        """Returns the dict that the command prints with `--json`."""
        answer = {**self.metrics, **self.record.summary(), "on": self.record.stage, "logs": self.record.logs}
        if self.registered:
            answer["registered"] = self.registered
            answer["version"] = self.registered_version
        if self.diagnostics:
            answer["diagnostics"] = self.diagnostics
        return answer

    def _task(self, task: int | None) -> int:
        tasks = self.record.scored[0].tasks_done
        if task is not None and task not in range(1, tasks + 1):
            raise InputError(f"This run has tasks 1 to {tasks}, and no task {task!r}.")
        return task or tasks

    def _with_predictions(self) -> Result:
        if self.record.scored[0].best is None:
            self._train("An earlier release stored this run without its predictions, so it is trained again.")
        return self.record

    @public_call()
    def _train(self, reason: str) -> None:
        log.info("%s", reason)
        self.record, self._model = self._train_again()
        self.metrics |= self.record.metrics
