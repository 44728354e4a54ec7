"""The stored result of a confirmation.

A confirmation runs a search's best configurations again with fresh seeds, and selects the winner. It then tests the
winner and the default configuration, which are its two "sides". The result holds the test scores of both sides, and
says whether the winner's gain over the default is more than noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from czsl.protocol.calibration import POOLED_TASKS, RULES
from czsl.protocol.evaluation import Offset
from czsl.protocol.gain import LEVEL, Difference, Gain, Statistic, statistic
from czsl.protocol.metrics import METRICS
from czsl.training.recipe import Value, as_offset
from czsl.training.result import Result

Scores = Mapping[str, Statistic | None]  # by metric


@dataclass(frozen=True)
class Candidate:
    label: str
    searched: float | None  # its score in the search
    fresh: Sequence[float] | None  # its validation scores on fresh seeds; None if one of those runs failed
    calibrated: bool | None = None


@dataclass(frozen=True)
class Expected:
    """A configuration's mean validation score over fresh seeds, with Student's confidence interval.

    Get this object from `Best.expected`, after a confirmation.

    Example:
        >>> study = czsl.search("demo", "eszsl", trials=3, in_process=True, no_mlflow=True)
        >>> confirmation = study.confirm(top=1, seeds=2, test_seeds=2)
        >>> expected = study.best.expected
        >>> expected.low <= expected.mean <= expected.high
        True
    """

    mean: float  # the mean score, in percent
    low: float | None = None  # the lower end of the 95% interval, or None with only one seed
    high: float | None = None  # the upper end of the 95% interval, or None with only one seed


@dataclass(frozen=True)
class Calibration:
    """The gain on test images, divided into the part that comes from calibration and the part from tuning.

    Get this object from `Confirmation.calibration`. That attribute is None unless the selected configuration is
    calibrated and the default is not calibrated in the same way.

    Example:
        >>> study = czsl.search("demo", "eszsl", trials=3, in_process=True, no_mlflow=True)
        >>> confirmation = study.confirm(top=1, seeds=2, test_seeds=2)
        >>> confirmation.calibration is None  # the default of eszsl is already calibrated
        True
    """

    default: Scores  # the scores of the default configuration with calibration
    gain_from_calibration: Gain  # the gain of the calibrated default over the default
    gain_from_tuning: Gain  # the gain of the selected config over the calibrated default


@dataclass(frozen=True)
class StoredConfirmation:
    objective: str
    trial: int | None  # None for a default that lies outside the space
    result: Result  # the selected config's validation run
    trials: int  # the number of trials that had ended when the confirmation was made
    candidates: Sequence[Candidate]
    picked: str
    seeds: Sequence[int]
    test_seeds: Sequence[int]
    test: Scores
    default: Scores
    gain: Gain
    runs: Mapping[str, Sequence[str]]  # the stored runs of the winner, the default, and validation
    rules: Mapping[str, Value]  # each tested side's `seen_offset`
    # For each side, the seen offset of each run. None means the offset that the run is stored with.
    offsets: Mapping[str, Sequence[Offset | None]]
    calibration: Calibration | None = None
    own_splits: bool = False  # whether each test seed drew its own validation images, as they do since format 4
    pooled_tasks: int = POOLED_TASKS  # the number of earlier tasks that the rule `past` pooled in the test runs

    @property
    def coverage(self) -> str:
        """Sentences that say which sources of noise the confirmation's intervals allow for."""
        usual = (
            "The interval covers the noise from the training seed and from which images were scored. It holds fixed "
            "the two configurations, the classes, which images are test images and the class order."
        )
        if not any(rule in RULES for rule in self.rules.values()):
            return usual
        if self.own_splits and not self.result.recipe.has_given_validation:
            return f"{usual} It also covers the noise of calibration, since each seed had its own validation images."
        return (
            f"{usual} It does not cover the noise of the seen offset, since all seeds shared their validation images."
        )

    @property
    def distinguishable(self) -> bool:
        return self.gain.distinguishable

    @property
    def selected_the_default(self) -> bool:
        return self.picked == self.candidates[0].label

    @property
    def expected(self) -> Expected:
        picked = next(each for each in self.candidates if each.label == self.picked)
        fresh = statistic(picked.fresh or ())
        assert fresh
        if fresh.std is None:
            return Expected(fresh.mean)
        standard_error = fresh.std / fresh.n**0.5
        interval = Difference(fresh.mean, standard_error, 0, fresh.n).interval()
        return Expected(fresh.mean, low=max(interval.low, 0), high=min(interval.high, 100))

    @property
    def gain_from_tuning(self) -> Gain | None:
        """The part of the gain that is not due to calibration.

        This is None if only the winner is calibrated and the parts are unknown. Format 1 did not separate the parts.
        """
        if self.calibration:
            return self.calibration.gain_from_tuning
        if self.rules["winner"] and not self.rules["default"]:
            return None
        return self.gain

    @property
    def verdict(self) -> str:
        if self.selected_the_default:
            return "No searched configuration beat the default on fresh seeds, so tuning gained nothing."
        verdict = judged(self.gain, self.objective, "the default")
        if parts := self.calibration:
            tuning = judged(parts.gain_from_tuning, self.objective, "the calibrated default")
            otherwise = " calibrated in the same way" if self.rules["default"] else ""
            return (
                f"{verdict} But the tuned configuration is calibrated and the default is not{otherwise}, and "
                f"calibrating the default alone gives {parts.gain_from_calibration}. {tuning}"
            )
        if not self.gain_from_tuning:
            return (
                f"{verdict} But the tuned configuration is calibrated and the default is not. Running `czsl confirm` "
                "again tells the two gains apart."
            )
        if self.rules["default"] and not self.rules["winner"]:
            return f"{verdict} The default is calibrated, and the tuned configuration is not."
        return verdict

    def to_dict(self) -> dict[str, Any]:
        return {
            **vars(self),
            "result": self.result.summary(),
            "gain": asdict(self.gain),
            "test": _scores_to_dict(self.test),
            "default": _scores_to_dict(self.default),
            "candidates": [asdict(candidate) for candidate in self.candidates],
            "calibration": asdict(self.calibration) if self.calibration else None,
            "distinguishable": self.distinguishable,
            "verdict": self.verdict,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "StoredConfirmation":
        values = {name: stored[name] for name in cls.__dataclass_fields__}
        values["result"] = Result.from_summary(stored["result"], "val")
        values["gain"] = Gain(**stored["gain"])
        values["test"] = _scores_from_dict(stored["test"])
        values["default"] = _scores_from_dict(stored["default"])
        values["candidates"] = [Candidate(**candidate) for candidate in stored["candidates"]]
        values["offsets"] = {
            side: [None if each is None else as_offset(each) for each in offsets]
            for side, offsets in stored["offsets"].items()
        }
        if parts := stored["calibration"]:
            values["calibration"] = Calibration(
                default=_scores_from_dict(parts["default"]),
                gain_from_calibration=Gain(**parts["gain_from_calibration"]),
                gain_from_tuning=Gain(**parts["gain_from_tuning"]),
            )
        return cls(**values)


def scores_of(results: Sequence[Result]) -> Scores:
    return {name: statistic([result.metrics[name] for result in results]) for name in METRICS}


def judged(gain: Gain, objective: str, baseline: str) -> str:
    """Says in words how the tuned configuration compares with `baseline`, such as "the default"."""
    difference = f"{gain.mean:+.1f} points of {objective} on test images"
    if not gain.informative:
        return f"The difference from {baseline} is {difference}. There are too few test seeds to tell that from noise."
    interval = f"{difference}, {LEVEL:.0%} confidence interval {gain.low:+.1f} to {gain.high:+.1f}"
    if not gain.distinguishable:
        return f"The difference from {baseline} is not significant ({interval})."
    direction = "better" if gain.mean > 0 else "worse"
    return f"The tuned configuration is significantly {direction} than {baseline} ({interval})."


def _scores_to_dict(scores: Scores) -> dict[str, Any]:
    return {name: asdict(score) if score else None for name, score in scores.items()}


def _scores_from_dict(stored: Mapping[str, Any]) -> Scores:
    return {name: stored.get(name) and Statistic(**stored[name]) for name in METRICS}
