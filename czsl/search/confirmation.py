"""Telling a gain from luck: pick among the leaders on fresh seeds, then test the pick against the default."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from czsl.errors import CzslError
from czsl.hashing import derive_seed, digest
from czsl.labels import duration
from czsl.protocol.gain import LEVEL, Gain, paired_gain, statistic
from czsl.protocol.metrics import METRICS
from czsl.protocol.stream import Stage
from czsl.search.jobs import Job, Queue, Report
from czsl.search.journal import Trial
from czsl.search.session import Session
from czsl.search.study import Study

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Effort:
    top: int = 3
    seeds: int = 3  # on validation
    test_seeds: int = 5


@dataclass
class _Candidate:
    label: str
    trial: Trial | None
    params: dict[str, Any]  # every field, with the seen offset that the trial solved for
    runs: list[str] | None = None  # its fresh validation runs; None if one failed


def confirm(session: Session, effort: Effort) -> dict[str, Any]:
    """Runs that are stored are not run again, so an interrupted confirmation resumes."""
    study, plan = session.study, session.study.plan
    candidates = _candidates(study, effort.top)
    default = candidates[0]
    seeds = [derive_seed(plan.seed, "confirmation", number) for number in range(effort.seeds)]
    log.info("Rerunning the default and %d leaders on %d fresh seeds, on validation.", len(candidates) - 1, len(seeds))
    for candidate, names in zip(candidates, _run_all(session, candidates, seeds, "val"), strict=True):
        candidate.runs = names
    if default.runs is None:
        raise CzslError("The default configuration failed, so there is nothing to measure a gain against.")
    values = {c.label: [study.load_run(name)[0][plan.objective] for name in c.runs] for c in candidates if c.runs}
    winner = max((c for c in candidates if c.runs), key=lambda candidate: np.mean(values[candidate.label]))

    # Neither these seeds nor these images had a say in the choice, so they cannot flatter it.
    test_seeds = [derive_seed(plan.seed, "test", number) for number in range(effort.test_seeds)]
    log.info(
        "Picked %s. Training on train + validation, and scoring on test, over %d seeds.", winner.label, len(test_seeds)
    )
    default_result = default.trial.result if default.trial else study.load_run(default.runs[0])[0]
    default.params = default_result["config"]["params"]
    tested, baseline = _run_all(session, [winner, default], test_seeds, "test")
    if tested is None or baseline is None:
        raise CzslError("A test run failed, so nothing is confirmed. Leaving out its seed would bias the result.")
    runs, baselines = ([study.load_run(name) for name in names] for names in (tested, baseline))
    gain = paired_gain(
        plan.objective, *([(e, s["config"]["params"]["seen_offset"]) for s, e in side] for side in (runs, baselines))
    )

    record = {
        "trial": winner.trial and winner.trial.number,
        "result": winner.trial.result if winner.trial else default_result,
        "trials": sum(study.counts().values()),
        "candidates": [
            {"label": c.label, "searched": c.trial and c.trial.result[plan.objective], "fresh": values.get(c.label)}
            for c in candidates
        ],
        "picked": winner.label,
        "seeds": seeds,
        "test_seeds": test_seeds,
        "test": {name: statistic([summary[name] for summary, _ in runs]) for name in METRICS},
        "default": {name: statistic([summary[name] for summary, _ in baselines]) for name in METRICS},
        "gain": asdict(gain),
        "distinguishable": gain.distinguishable,
        "verdict": verdict(gain, plan.objective, winner is default),
        "runs": {"winner": tested, "default": baseline, "validation": [n for c in candidates for n in c.runs or ()]},
    }
    study.save_confirmation(record)
    session.changed()
    return record


def verdict(gain: Gain, objective: str, default_won: bool) -> str:
    if default_won:
        return "No searched configuration beat the default on fresh seeds: the search's lead was luck, if it had one."
    interval = f"{gain.mean:+.1f} test {objective}, {LEVEL:.0%} interval {gain.low:+.1f} to {gain.high:+.1f}"
    if not gain.distinguishable:
        return f"The difference from the default cannot be told from luck ({interval})."
    return f"The tuned configuration is {'better' if gain.mean > 0 else 'worse'} than the default ({interval})."


def _candidates(study: Study, top: int) -> list[_Candidate]:
    """The default first, so that it wins a tie."""
    trial = study.default_trial()
    candidates = [_Candidate("the default", trial, (trial.result["config"] if trial else study.plan.default)["params"])]
    for leader in study.leaders():
        params = leader.result["config"]["params"]
        if len(candidates) <= top and all(params != candidate.params for candidate in candidates):
            candidates.append(_Candidate(f"trial {leader.number}", leader, params))
    return candidates


def _run_all(
    session: Session, candidates: Sequence[_Candidate], seeds: Sequence[int], stage: Stage
) -> list[list[str] | None]:
    """For each candidate, the names of its stored runs, or None if one failed."""
    study, jobs, names = session.study, {}, []
    for candidate in candidates:
        names.append([f"{stage}-{digest(candidate.params)}-{seed}" for seed in seeds])
        for name, seed in zip(names[-1], seeds, strict=True):
            recipe = {**study.plan.recipe(candidate.params), "seed": seed}
            if not study.run_path(name).exists():
                jobs[name] = Job((name, f"{candidate.label}, seed {seed}"), recipe, keep_evaluation=True)
    if jobs:
        session.run(_Reruns(study, list(jobs.values())), stage)
    return [group if all(study.run_path(name).exists() for name in group) else None for group in names]


class _Reruns(Queue):
    def __init__(self, study: Study, jobs: list[Job]) -> None:
        self.study, self.jobs, self.done, self.total = study, iter(jobs), 0, len(jobs)

    def next(self) -> Job | None:
        return next(self.jobs, None)

    def finished(self, job: Job, report: Report) -> None:
        assert report.summary and report.evaluation
        self.study.save_run(job.key[0], report.summary, report.evaluation)
        objective = self.study.plan.objective
        self._ended(job, f"{objective} {report.summary[objective]:.2f}, {duration(report.summary['seconds'])}")

    def failed(self, job: Job, error: str) -> None:
        self._ended(job, f"failed ({error.splitlines()[0]})")

    def _ended(self, job: Job, outcome: str) -> None:
        self.done += 1
        log.info("[%d/%d] %s: %s", self.done, self.total, job.key[1], outcome)
