"""A study, as its owner sees it."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from czsl.api.calls import public_call
from czsl.api.datasets import followed
from czsl.api.display import Shown
from czsl.api.keywords import Keywords, PathLike, as_path
from czsl.api.lab import Lab
from czsl.errors import InputError
from czsl.execution.resources import Resources
from czsl.experiments.confirmation import Effort, confirm
from czsl.fields import truth
from czsl.methods.core.method import Method
from czsl.methods.core.reopening import reopened
from czsl.overwriting import write_for_user
from czsl.protocol.gain import Gain
from czsl.protocol.metrics import METRICS
from czsl.report import summaries
from czsl.report.table import Table
from czsl.studies import study as stored
from czsl.studies import verdict as verdicts
from czsl.studies.opening import resumption
from czsl.studies.planning import with_data
from czsl.studies.settling import settle
from czsl.studies.store import Store
from czsl.training.config_file import config_text

if TYPE_CHECKING:
    import pandas

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Best(Shown):
    value: float  # its validation score, in the search
    params: Mapping[str, Any]  # the fields that were searched
    config: dict[str, Any]  # all that `czsl.train(config=...)` needs
    marks: list[str]
    trial: int | None
    caveat: str | None
    expected: verdicts.Expected | None  # its validation score on a confirmation's fresh seeds; None before one

    @classmethod
    def of(cls, best: stored.Best) -> "Best":
        expected = best.confirmation.expected if best.confirmation else None
        return cls(best.value, best.params, best.config, best.marks, best.trial, best.caveat, expected)

    def parts(self) -> list[Table | str]:
        return ["\n".join(filter(None, [summaries.best_line(self.marks, self.params), self.caveat]))]


@dataclass(frozen=True, repr=False)
class Confirmation(Shown):
    distinguishable: bool  # whether the gain over the default can be told from luck
    gain: Gain
    verdict: str
    test: verdicts.Scores  # the pick's, by metric
    default: verdicts.Scores
    calibration: verdicts.Calibration | None  # the gain's two parts, if only the pick is calibrated
    config: dict[str, Any]
    record: verdicts.Confirmation = field(compare=False)

    def parts(self) -> list[Table | str]:
        return [*summaries.confirmation_tables(self.record), self.verdict]

    def to_dict(self) -> dict[str, Any]:
        plain = self.record.to_dict()
        keys = "gain", "distinguishable", "verdict", "test", "default", "candidates", "calibration", "trials"
        return {"config": self.config, **{key: plain[key] for key in keys}}


class Study(Shown):
    def __init__(self, record: stored.Study, resources: Resources = Resources(), error: str | None = None) -> None:
        self.record, self.error, self._resources = record, error, resources

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def name(self) -> str | None:
        return self.record.name

    @property
    def best(self) -> Best | None:
        """The confirmed pick if there is one, and otherwise the best trial."""
        return Best.of(best) if (best := self.record.best()) else None

    @property
    def trials(self) -> "pandas.DataFrame":
        """A row for each trial: its state, its objective as `value`, its parameters and its validation metrics."""
        import pandas

        plan, rows = self.record.plan, []
        for trial in self.record.journal.trials():
            result = trial.result if trial.state == "complete" else None
            metrics = result.metrics if result else dict.fromkeys(METRICS, math.nan)
            row = {
                "trial": trial.number,
                "state": trial.state,
                "value": metrics[plan.objective],
                **trial.params,
                **metrics,
            }
            row |= {
                "calibrated": result and result.recipe.calibrated,
                "seconds": result.seconds if result else math.nan,
            }
            rows.append({**row, "error": trial.failure and trial.failure.headline})
        return pandas.DataFrame(rows)

    @property
    def confirmation(self) -> Confirmation | None:
        if not (best := self.record.best()) or not (found := best.confirmation):
            return None
        words = best.config["result"]["verdict"]
        return Confirmation(
            found.distinguishable, found.gain, words, found.test, found.default, found.calibration, best.config, found
        )

    @public_call()
    def confirm(self, **flags: Any) -> Confirmation:
        """Reruns the leaders and the default on fresh seeds, picks one, and tests it against the default.

        Args:
            **flags: `top`, `seeds`, `test_seeds`, `data_root`, `method`, `harmless_edit` and the resource flags.
                Without any of the last, it runs where the search did.
        """
        keywords, out = Keywords(flags), self.record.out
        effort, resources = keywords.build(Effort), keywords.fields_of(Resources)
        data_root, store = keywords.path("data_root"), Store(out, keywords.flag("harmless_edit"))
        given = keywords.one("method")
        keywords.finish()
        self._stored_best()
        study, own = stored.Study(self.record.folder), self.record.plan.method
        if given is None and own.program and not own.sources:
            given = own.load()
        then = study.plan.method
        loaded = reopened(then, None if given is None else Method.of(given), "study", out, store.harmless_edit)
        lab = Lab(store, Resources(**resources) if resources else self._resources, [loaded])
        method = settle(store, [loaded], then.code or "")[loaded]
        # A class runs as it is now, under a code of its own, and the trials only say which configurations to try.
        as_a_class = not method.bundled and not method.sources
        destination = resumption(study, replace(method, code=then.code) if as_a_class else method, store.harmless_edit)
        default = replace(destination.plan.default, data=followed(destination.plan.source, out))
        (plan,) = with_data([replace(destination.plan, default=default)], data_root)
        if plan.source.identity != study.plan.source.identity:
            raise InputError(f"Equal rows crossed the split of {study.folder.name}, which flatters it. Search again.")
        with lab, lab.working_on(replace(destination, plan=plan), searching=False) as self.record:
            self.record.plan = plan.by(method)
            confirm(self.record, lab.executor, effort)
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

    def report(self, to: PathLike | None = None, *, force: bool = False) -> Path:
        """Writes this study's tables and figures into the folder `to`, and returns the page."""
        from czsl.api.results import Results

        return Results(self.record.out).report(to, force=force, study=self.record.folder.name)

    def what_mattered(self) -> str | None:
        """A sentence with each searched field's importance. None with too few trials."""
        if not (found := self.record.importances()) or len(found) < 2:
            return None
        shares = ", ".join(f"{name} {share:.0%}" for name, share in found.items())
        return f"Optuna's importances, which take no account of seed noise: {shares}."

    def output(self, trial: int) -> str:
        """What that trial printed, and its traceback if it failed."""
        trials = {each.number: each for each in self.record.journal.trials()}
        if trial not in trials:
            raise InputError(f"{self.record.folder.name} has no trial {trial}. It has {len(trials)}, counted from 0.")
        run, failure = trials[trial].run, trials[trial].failure
        text = Store(self.record.out).output(run) if run else ""
        return text if not failure or failure.message in text else f"{text}{failure.message}\n"

    def parts(self) -> list[Table | str]:
        best = self.best
        return [summaries.leaders_table(self.record), *(best.parts() if best else [])]

    def to_dict(self) -> dict[str, Any]:
        best, record = self.best, self.record
        answer: dict[str, Any] = {"study": record.folder.name, "name": self.name, "trials": record.counts()}
        answer["best"] = best and {
            "value": best.value,
            "config": best.config,
            "expected": best.expected and asdict(best.expected),
        }
        answer["mattered"] = record.importances()
        if record.plan.pareto:
            front = record.pareto_front()
            answer["pareto"] = [
                {"trial": t.number, "value": record.score(t), "memory": t.outcome.capacity} for t in front
            ]
        return {**answer, "error": self.error} if self.error else answer

    def _stored_best(self, memory_budget: float = math.inf) -> stored.Best:
        if best := self.record.best(memory_budget):
            if memory_budget < math.inf and not best.result.declares_memory:
                raise InputError(f"{best.plan.method.label} does not declare its memory, so no budget can be checked.")
            return best
        if not (front := self.record.pareto_front()):
            raise InputError(f"{self.record.folder.name} has no finished trial.")
        raise InputError(
            f"No trial of {self.record.folder.name} fits a memory budget of {memory_budget}. "
            f"The smallest needs {front[0].outcome.capacity}."
        )
