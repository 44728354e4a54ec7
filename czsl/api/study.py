"""The public Study, with its best configuration and its confirmation."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from czsl import options as o
from czsl.api.arguments import takes
from czsl.api.calls import public_call, set_verbosity
from czsl.api.display import Shown
from czsl.api.keywords import ConfirmKeywords, MethodLike, MetricLike, PathLike
from czsl.api.reporting import write_report
from czsl.api.search_summary import search_summary
from czsl.api.session import Session
from czsl.errors import InputError
from czsl.execution.resources import Resources
from czsl.fields import as_path, truth
from czsl.labels import assignments, shown
from czsl.methods.loader.method import Method
from czsl.overwriting import write_for_user
from czsl.protocol.gain import Gain
from czsl.protocol.metrics import METRICS
from czsl.report.tables import formats, summaries
from czsl.report.tables.table import Table
from czsl.request import ConfirmRequest
from czsl.storage import confirmation as verdicts
from czsl.storage import study as stored
from czsl.storage.experiment import measures
from czsl.storage.runs import Store
from czsl.storage.selection import Filter
from czsl.training.config_file import config_text
from czsl.workflows import advice
from czsl.workflows.confirm import confirm, reopen_to_confirm
from czsl.workflows.measure import measure
from czsl.workflows.replay import replaying

if TYPE_CHECKING:
    import optuna
    import pandas
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Best(Shown):
    """A study's best configuration. Get this object from `Study.best` or `Study.export`.

    Example:
        >>> study = czsl.search("demo", "eszsl", trials=3, in_process=True, no_mlflow=True)
        >>> best = study.best
        >>> sorted(best.params)
        ['alpha', 'lambda_a']
        >>> run = czsl.train(config=best.config)
    """

    value: float  # the configuration's validation score in the search
    params: Mapping[str, Any]  # the values of the hyperparameters that were searched
    config: dict[str, Any]  # everything that `czsl.train(config=...)` needs
    marks: list[str]  # labels such as `calibrated`, which a reader must know before comparing scores
    trial: int | None  # the trial's number, or None for a default configuration that lies outside the search space
    caveat: str | None  # a reason why the score may not hold, or None
    expected: verdicts.Expected | None  # the validation score on new seeds, or None before a confirmation has run

    @property
    def shown_marks(self) -> list[str]:
        """The marks as czsl prints them, with `tested` for `confirmed` and `not tested` for `unconfirmed`."""
        return [stored.mark_in_words(mark) for mark in self.marks]

    def to_yaml(self) -> str:
        """Returns the config as the YAML text that `Study.export` writes."""
        return config_text(self.config)

    @classmethod
    def of(cls, best: stored.StoredBest) -> "Best":
        expected = best.confirmation.expected if best.confirmation else None
        return cls(best.value, best.params, best.config, best.marks, best.trial, best.caveat, expected)

    def parts(self) -> list[Table | str]:
        line = f"The best configuration is: {assignments(self.params)}"
        return [f"{line}\n{self.caveat}" if self.caveat else line]


@dataclass(frozen=True, repr=False)
class Confirmation(Shown):
    """The test scores of the configuration that a confirmation selected, and its gain over the default configuration.

    Get a confirmation from `Study.confirm` or `Study.confirmation`.

    Example:
        >>> study = czsl.search("demo", "eszsl", trials=3, in_process=True, no_mlflow=True)
        >>> confirmation = study.confirm(top=1, seeds=2, test_seeds=2)
        >>> confirmation.test["mHA"].n, confirmation.default["mHA"].n
        (2, 2)
    """

    distinguishable: bool  # whether the gain over the default is significant
    gain: Gain  # the selected configuration's gain over the default, on test images
    verdict: str  # the conclusion, in words
    test: verdicts.Scores  # the selected configuration's test scores, as a `Statistic` for each metric
    default: verdicts.Scores  # the default configuration's test scores, in the same form
    calibration: verdicts.Calibration | None  # the gain's two parts, if the default is not calibrated in the same way
    config: dict[str, Any]  # the selected configuration
    record: verdicts.StoredConfirmation = field(compare=False)

    def parts(self) -> list[Table | str]:
        return [*summaries.confirmation_tables(self.record), self.verdict]

    def to_dict(self) -> dict[str, Any]:
        """Returns the dict that the command prints with `--json`."""
        plain = self.record.to_dict()
        keys = "gain", "distinguishable", "verdict", "test", "default", "candidates", "calibration", "trials"
        return {"config": self.config, **{key: plain[key] for key in keys}}


class Study(Shown):
    """One search of one method on one dataset. Get a study from `czsl.search` or `Results.study`.

    Attributes:
        error: the reason why the search had to stop, or None.

    Example:
        >>> study = czsl.search("demo", "eszsl", trials=3, in_process=True, no_mlflow=True)
        >>> list(study.trials["state"])
        ['complete', 'complete', 'complete']
        >>> printed = study.output(trial=0)
        >>> confirmation = study.confirm(top=1, seeds=2, test_seeds=2)
        >>> list(study.measure("mAUC")["mAUC"])
        ['val', 'test', 'gain']
        >>> best = study.export("best.yaml")
        >>> study.report("study-report").name
        'index.html'
    """

    def __init__(
        self,
        record: stored.StoredStudy,
        resources: Resources = Resources(),
        error: str | None = None,
        tracking: o.Tracking = o.Tracking(),
    ) -> None:
        self.record = record
        self.error = error
        self._resources = resources
        self._tracking = tracking
        self.measured: dict[str, dict[str, Any]] = {}

    @property
    def folder(self) -> Path:
        """The folder in which the study is stored."""
        return self.record.folder

    @property
    def id(self) -> str:
        """The study's id, which `--study` and `Results.study` take."""
        return self.record.id

    @property
    def name(self) -> str | None:
        """The name that you gave to the search, or None."""
        return self.record.name

    @property
    def best(self) -> Best | None:
        """The configuration that a confirmation selected, or else the best trial. None if no trial has finished."""
        best = self.record.best()
        return self._public_best(best) if best else None

    @property
    def trials(self) -> "pandas.DataFrame":
        """A table of the trials, with their state, objective (`value`), hyperparameters and validation metrics."""
        import pandas

        rows = []
        for trial in self.record.journal.trials():
            result = trial.result if trial.state == "complete" else None
            metrics = result.metrics if result else dict.fromkeys(METRICS, math.nan)
            row = {
                "trial": trial.number,
                "state": trial.state,
                "value": metrics[self.record.spec.objective],
                **trial.params,
                **metrics,
                "calibrated": result and result.recipe.calibrated,
                "seconds": result.seconds if result else math.nan,
                "error": trial.failure and trial.failure.headline,
            }
            rows.append(row)
        return pandas.DataFrame(rows)

    @property
    def optuna(self) -> "optuna.Study":
        """A copy of the study for Optuna's plots and importances. Each trial has its value after each task."""
        return self.record.journal.in_memory()

    @property
    def confirmation(self) -> Confirmation | None:
        """The study's latest confirmation, or None if the study has not been tested."""
        best = self.record.best()
        if not best or not best.confirmation:
            return None
        found = best.confirmation
        return Confirmation(
            distinguishable=found.distinguishable,
            gain=found.gain,
            verdict=best.config["result"]["verdict"],
            test=found.test,
            default=found.default,
            calibration=found.calibration,
            config=best.config,
            record=found,
        )

    @takes(ConfirmRequest)
    @public_call()
    def confirm(
        self, *, method: MethodLike | None = None, data_root: PathLike | None = None, **options: Unpack[ConfirmKeywords]
    ) -> Confirmation:
        """Checks whether the search found a real gain over the method's default configuration.

        The best trials and the default run again on fresh seeds, and the winner is selected on validation images. The
        winner and the default are then scored on test images. If you give no option about resources, the confirmation
        uses the resources of the search.

        Args:
            method: the study's method, if the method's file has moved or the method was given as a class.
            data_root: the folder that holds the datasets, if that folder has moved.

        Returns:
            The `Confirmation`.
        """
        request = ConfirmRequest.of(options)
        asked = request.session
        set_verbosity(asked.verbosity)
        self._stored_best()  # which refuses a study that has no finished trial
        store = Store(self.record.out, asked.reuse.harmless_edit)
        given = None if method is None else Method.of(method)
        root = None if data_root is None else as_path(data_root, "data_root")
        destination, spec = reopen_to_confirm(self.record, given, root, store)
        resources = Resources(**asked.resources) if asked.resources else self._resources
        tracking = o.Tracking(**asked.tracking) if asked.tracking else self._tracking
        with (
            Session(store, resources, [spec.method], tracking) as session,
            replaying(session.executor, [spec.default], "confirm", refuse=True),
            session.working_on(destination, searching=False) as self.record,
        ):
            self.record.spec = spec
            confirm(self.record, session.executor, request.confirmation)
        assert self.confirmation
        return self.confirmation

    @public_call()
    def export(self, to: PathLike | None = None, *, memory_budget: int | None = None, force: bool = False) -> Best:
        """Writes the best configuration as YAML, for `czsl train --config`.

        Args:
            to: the file to write. By default, no file is written.
            memory_budget: the most data that the configuration may keep, in feature vectors.
            force: whether to replace files that czsl did not write, or that were edited.

        Returns:
            The `Best` configuration within the memory budget.
        """
        best = self._stored_best(math.inf if memory_budget is None else memory_budget)
        if best.confirmation and best.caveat:
            log.warning("%s", best.caveat)
        if to is not None:
            write_for_user(as_path(to, "to"), "config", config_text(best.config).encode(), truth("force", force))
        return self._public_best(best)

    @public_call()
    def measure(self, *metrics: MetricLike) -> dict[str, dict[str, Any]]:
        """Scores the best configuration in further metrics.

        Args:
            *metrics: each metric's name, or your own function that takes the table `Run.predictions`.

        Returns:
            A dict for each metric, by name, with the validation score under `val`. After a confirmation, the dict also
            has the `test` score and, except for costs such as `seconds`, the `gain` over the default.
        """
        self.measured = measure(self.record, self._stored_best(), *measures(metrics))
        return self.measured

    @public_call()
    def figures(self) -> "dict[str, Figure]":
        """Returns the Matplotlib figures of the study's report in a dict, by name.

        The names include `progress`, `effects` (of each hyperparameter) and `accuracy` (after each task).
        """
        from czsl.report.figures.drawing import by_kind
        from czsl.report.page import pictures_of

        self._stored_best()
        return by_kind(pictures_of(self.record))

    def report(self, to: PathLike | None = None, *, force: bool = False) -> Path:
        """Writes the study's tables and figures, and an HTML page that shows them.

        Args:
            to: the folder to write into. The default is `report` in the results folder.
            force: whether to replace files that czsl did not write, or that were edited.

        Returns:
            The path of the report's HTML page.
        """
        return write_report(self.record.out, Filter({"study": self.folder.name}), to, None, force)

    def edge_warnings(self) -> list[str]:
        """Returns a warning for each hyperparameter whose best value lies at the edge of its search range."""
        space = self.record.spec.space
        best = self._stored_best()
        at_edge = {name: value for name, value in best.params.items() if space[name].at_edge(value)}
        return [
            f"{name}={shown(value)} is at the edge of its search range, {space[name]}. A wider range may score higher."
            for name, value in at_edge.items()
        ]

    def next_step(self) -> tuple[str, list[str]]:
        """Suggests the next command to run. Returns the reason, and the command's words after `czsl`."""
        return advice.next_step(self.record)

    def leaderboard(self) -> str:
        """Returns a table of the best trials, as text."""
        return formats.text(summaries.leaders_table(self.record))

    def outputs(self) -> dict[int, str]:
        """Returns a dict from each trial's number to the text that the trial printed."""
        return {trial.number: self.output(trial.number) for trial in self.record.journal.trials()}

    def what_mattered(self) -> str | None:
        """Returns a sentence that gives the importance of each searched hyperparameter.

        The result is None if the study has fewer than 200 complete trials, or fewer than two searched hyperparameters.
        """
        found = self.record.importances()
        if not found or len(found) < 2:
            return None
        shares = ", ".join(f"{name} {share:.0%}" for name, share in found.items())
        return f"Optuna's rough estimate of how much each hyperparameter matters is: {shares}."

    def output(self, trial: int) -> str:
        """Reads what a trial printed.

        Args:
            trial: the trial's number, counted from 0.

        Returns:
            The printed text, with the traceback if the trial failed.
        """
        trials = {each.number: each for each in self.record.journal.trials()}
        if trial not in trials:
            raise InputError(
                f"{self.record.folder.name} has no trial {trial}. Its {len(trials)} trials are numbered from 0."
            )
        run = trials[trial].run
        failure = trials[trial].failure
        text = Store(self.record.out).output(run) if run else ""
        return text if not failure or failure.message in text else f"{text}{failure.message}\n"

    def parts(self) -> list[Table | str]:
        return search_summary(self.record)

    def to_dict(self) -> dict[str, Any]:
        """Returns the dict that the command prints with `--json`."""
        best = self.best
        record = self.record
        answer: dict[str, Any] = {"study": record.folder.name, "name": self.name, "trials": record.counts()}
        answer["best"] = best and {
            "value": best.value,
            "config": best.config,
            "expected": best.expected and asdict(best.expected),
        }
        if self.measured:
            answer["metrics"] = self.measured
        answer["mattered"] = record.importances()
        if record.spec.pareto:
            front = record.pareto_front()
            answer["pareto"] = [
                {"trial": t.number, "value": record.score(t), "memory": t.outcome.capacity} for t in front
            ]
        if self.error:
            answer["error"] = self.error
        return answer

    def _public_best(self, best: stored.StoredBest) -> Best:
        if not best.confirmation and advice.default_won(self.record, best):
            return replace(Best.of(best), caveat=None)  # the default has no lead that could be noise
        return Best.of(best)

    def _stored_best(self, memory_budget: float = math.inf) -> stored.StoredBest:
        if best := self.record.best(memory_budget):
            if memory_budget < math.inf and not best.result.declares_memory:
                raise InputError(f"{best.spec.method.label} does not declare its memory, so no budget can be checked.")
            return best
        if not (front := self.record.pareto_front()):
            raise InputError(f"{self.record.folder.name} has no finished trial.")
        raise InputError(
            f"No trial of {self.record.folder.name} fits a memory budget of {memory_budget}. "
            f"Of all its trials, the smallest needs {front[0].outcome.capacity} feature vectors."
        )
