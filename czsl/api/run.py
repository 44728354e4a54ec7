"""The public Run."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl.api.calls import public_call
from czsl.api.display import Shown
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
    """One trained configuration.

    Attributes:
        metrics: each metric in percent, or None where it is undefined.
        config: what replays it, with `czsl.train(config=...)`.
        seconds: how long it trained.
        marks: what a reader must know before comparing its score with another.
        path: the file with each class's accuracy after each task.
        diagnostics: the analyses that `diagnostics=True` asks for.
        registered: its model's URI in MLflow, after `register=True`.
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
        self._shown: Sequence[str] = SHOWN

    @property
    def curves(self) -> "pandas.DataFrame":
        """The seen, unseen and harmonic accuracy after each task."""
        import pandas

        columns = {name: dict(enumerate(values, start=1)) for name, values in self.record.curves.items()}
        return pandas.DataFrame(columns).rename_axis("task")

    @property
    def logs(self) -> "pandas.DataFrame":
        """What the learner gave to `self.log`: a row for each name and stretch of steps."""
        import pandas

        rows = [(name, *point) for name, points in self.record.logs.items() for point in points]
        return pandas.DataFrame(rows, columns=["name", "task", "step", "value"])

    @property
    def predictions(self) -> "pandas.DataFrame":
        """A row for each `task`, from 1, and scored `image`, a row of the dataset from 0.

        `true` and `predicted` are class names, and `seen` says whether the true class had been learnt. `best_seen`,
        `best_unseen` and the `gap` between their scores give the prediction under any other offset.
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
        """Counts of images by true class, in rows, and predicted class, after `task`. The default is the last."""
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
        """Draws `confusion(task)`, and writes it into the file `to`: a PDF, SVG or PNG."""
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
        """Its `accuracy` by task, and its `seen-unseen` curve."""
        from czsl.report.figures.drawing import by_kind
        from czsl.report.figures.runs import run_pictures

        return by_kind(run_pictures([Entry(self.record.recipe.method.label, "one run", [self.record], "")]))

    @public_call()
    def measure(self, *metrics: MetricLike) -> dict[str, Any]:
        """Works out these metrics, adds them to `metrics`, and returns them. One may be a function of `predictions`."""
        self._shown, own = measures(metrics)
        self.metrics |= {each.name: each(*self._with_predictions().scored) for each in own}
        self.metrics |= {name: measured(self.record, name) for name in self._shown if name not in self.metrics}
        return {name: self.metrics[name] for name in self._shown}

    @cached_property
    def model(self) -> Model:
        """The trained model. A run that was stored already is trained again for it."""
        if not self._model:
            self._train("A stored run has no model, so it is trained again.")
        assert self._model
        return Model(self._model)

    @public_call()
    def export(self, to: PathLike, *, force: bool = False) -> None:
        """Writes its config as YAML into the file `to`, for `czsl train --config`."""
        write_for_user(as_path(to, "to"), "config", config_text(self.config).encode(), truth("force", force))

    def parts(self) -> list[Table | str]:
        return [summaries.run_table(self.record, {name: self.metrics[name] for name in self._shown})]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        answer = {**self.metrics, **self.record.summary(), "on": self.record.stage, "logs": self.record.logs}
        if self.registered:
            answer["registered"] = self.registered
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
