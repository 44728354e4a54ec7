"""The public Study, with its best configuration and its confirmation."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from czsl import options as o
from czsl.api.arguments import takes
from czsl.api.calls import public_call, set_verbosity
from czsl.api.display import Shown
from czsl.api.keywords import ConfirmKeywords, MethodLike, MetricLike, PathLike
from czsl.api.reporting import write_report
from czsl.api.session import Session
from czsl.errors import InputError
from czsl.execution.resources import Resources
from czsl.fields import as_path, truth
from czsl.labels import shown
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
    """A study's best configuration."""

    value: float  # its validation score, in the search
    params: Mapping[str, Any]  # the hyperparameters that were searched
    config: dict[str, Any]  # all that `czsl.train(config=...)` needs
    marks: list[str]  # what a reader must know before comparing its score with another
    trial: int | None  # its number
    caveat: str | None  # why its score may not hold
    expected: verdicts.Expected | None  # `mean`, `low` and `high` on a confirmation's fresh seeds; None before one

    def to_yaml(self) -> str:
        """The config as `export` writes it."""
        return config_text(self.config)

    @classmethod
    def of(cls, best: stored.StoredBest) -> "Best":
        expected = best.confirmation.expected if best.confirmation else None
        return cls(best.value, best.params, best.config, best.marks, best.trial, best.caveat, expected)

    def parts(self) -> list[Table | str]:
        return ["\n".join(filter(None, [summaries.best_line(self.marks, self.params), self.caveat]))]


@dataclass(frozen=True, repr=False)
class Confirmation(Shown):
    """A selected configuration's test scores, and its gain over the default."""

    distinguishable: bool  # whether the gain over the default is significant
    gain: Gain  # over the default, on test
    verdict: str  # in words
    test: verdicts.Scores  # the selected configuration's `mean`, `std` and `n`, by metric
    default: verdicts.Scores  # the default's, likewise
    calibration: verdicts.Calibration | None  # the gain's two parts, if only the selected configuration is calibrated
    config: dict[str, Any]  # the selected configuration
    record: verdicts.StoredConfirmation = field(compare=False)

    def parts(self) -> list[Table | str]:
        return [*summaries.confirmation_tables(self.record), self.verdict]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        plain = self.record.to_dict()
        keys = "gain", "distinguishable", "verdict", "test", "default", "candidates", "calibration", "trials"
        return {"config": self.config, **{key: plain[key] for key in keys}}


class Study(Shown):
    """One search of one method on one dataset. `error` says why it stopped, if it had to."""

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
        """Where it is stored."""
        return self.record.folder

    @property
    def id(self) -> str:
        """What `--study` takes."""
        return self.record.id

    @property
    def name(self) -> str | None:
        """The name that its search was given."""
        return self.record.name

    @property
    def best(self) -> Best | None:
        """The configuration that a confirmation selected if there is one, and otherwise the best trial."""
        best = self.record.best()
        return Best.of(best) if best else None

    @property
    def trials(self) -> "pandas.DataFrame":
        """A row for each trial: its state, its objective as `value`, its parameters and its validation metrics."""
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
        """A copy in memory, with each trial's values by task, for Optuna's plots and importances."""
        return self.record.journal.in_memory()

    @property
    def confirmation(self) -> Confirmation | None:
        """The latest, or None before `confirm`."""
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
        """Reruns the best trials and the default on fresh seeds, selects one, and tests it against the default.

        `method` and `data_root` say where those are now, if they have moved. Without any option about resources, it
        runs where the search did.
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
        """Returns the best configuration, and writes it as YAML for `czsl train --config`.

        Args:
            to: the file.
            memory_budget: the most feature vectors' worth that the configuration may keep.
            force: replaces a file that is not an unedited config of czsl's.
        """
        best = self._stored_best(math.inf if memory_budget is None else memory_budget)
        if best.confirmation and best.caveat:
            log.warning("%s", best.caveat)
        if to is not None:
            write_for_user(as_path(to, "to"), "config", config_text(best.config).encode(), truth("force", force))
        return Best.of(best)

    @public_call()
    def measure(self, *metrics: MetricLike) -> dict[str, dict[str, Any]]:
        """Scores the best configuration in further metrics, which may be functions of a run's predictions.

        Each has its `val` score and, after a confirmation, its `test` score and its `gain` over the default.
        """
        self.measured = measure(self.record, self._stored_best(), *measures(metrics))
        return self.measured

    @public_call()
    def figures(self) -> "dict[str, Figure]":
        """Its `progress`, each hyperparameter's `effects`, `accuracy` by task, and the others of its report."""
        from czsl.report.figures.drawing import by_kind
        from czsl.report.page import pictures_of

        self._stored_best()
        return by_kind(pictures_of(self.record))

    def report(self, to: PathLike | None = None, *, force: bool = False) -> Path:
        """Writes this study's tables and figures into the folder `to`, and returns the page."""
        return write_report(self.record.out, Filter({"study": self.folder.name}), to, None, force)

    def edge_warnings(self) -> list[str]:
        """A sentence for each of the best hyperparameters that lies at the edge of its range."""
        space = self.record.spec.space
        best = self._stored_best()
        at_edge = {name: value for name, value in best.params.items() if space[name].at_edge(value)}
        return [f"{name}={shown(x)} is at the edge of its range, {space[name]}." for name, x in at_edge.items()]

    def next_step(self) -> tuple[str, list[str]]:
        """The command that is most worth running next: the reason, and its words after `czsl`."""
        return advice.next_step(self.record)

    def leaderboard(self) -> str:
        """The best trials, as a table in text."""
        return formats.text(summaries.leaders_table(self.record))

    def outputs(self) -> dict[int, str]:
        """The `output` of every trial, by its number."""
        return {trial.number: self.output(trial.number) for trial in self.record.journal.trials()}

    def what_mattered(self) -> str | None:
        """A sentence with each searched hyperparameter's importance. None with too few trials."""
        found = self.record.importances()
        if not found or len(found) < 2:
            return None
        shares = ", ".join(f"{name} {share:.0%}" for name, share in found.items())
        return f"Optuna's importances, which take no account of seed noise: {shares}."

    def output(self, trial: int) -> str:
        """What that trial printed, and its traceback if it failed."""
        trials = {each.number: each for each in self.record.journal.trials()}
        if trial not in trials:
            raise InputError(f"{self.record.folder.name} has no trial {trial}. It has {len(trials)}, counted from 0.")
        run = trials[trial].run
        failure = trials[trial].failure
        text = Store(self.record.out).output(run) if run else ""
        return text if not failure or failure.message in text else f"{text}{failure.message}\n"

    def parts(self) -> list[Table | str]:
        best = self.best
        return [summaries.leaders_table(self.record), *(best.parts() if best else [])]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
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

    def _stored_best(self, memory_budget: float = math.inf) -> stored.StoredBest:
        if best := self.record.best(memory_budget):
            if memory_budget < math.inf and not best.result.declares_memory:
                raise InputError(f"{best.spec.method.label} does not declare its memory, so no budget can be checked.")
            return best
        if not (front := self.record.pareto_front()):
            raise InputError(f"{self.record.folder.name} has no finished trial.")
        raise InputError(
            f"No trial of {self.record.folder.name} fits a memory budget of {memory_budget}. "
            f"The smallest needs {front[0].outcome.capacity}."
        )
