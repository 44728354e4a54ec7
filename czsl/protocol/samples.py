"""A configuration's runs as a sample of what it might have scored: over seeds, class orders and images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from czsl.protocol.calibration import harmonic_mean
from czsl.protocol.evaluation import Evaluation, Offset
from czsl.protocol.gain import Difference, Gain
from czsl.protocol.metrics import metric
from czsl.protocol.predictions import OwnMetric

RESAMPLES, OWN_RESAMPLES = 200, 50
MOST_WEIGHTS = 2**24  # held at once
Scored = tuple[Evaluation, Offset]  # a run, and its seen offset


@dataclass(frozen=True)
class Sample:
    repeats: np.ndarray  # independent scores: one for each seed, or with several class orders, for each order
    resampled: np.ndarray  # (orders, resamples of the images): the mean over seeds

    @classmethod
    def of(cls, name: str, orders: Sequence[Sequence[Scored]], resamples: int = RESAMPLES) -> "Sample":
        """Makes a sample of the metric `name`. Runs that were scored on the same images get the same resamples."""
        scores = np.array([[metric(name, *run) for run in runs] for runs in orders], float)
        resampled = [np.mean([_resampled(name, run, resamples) for run in runs], axis=0) for runs in orders]
        return cls(scores[0] if len(orders) == 1 else scores.mean(axis=1), np.array(resampled))

    @classmethod
    def of_own(cls, own: OwnMetric, orders: Sequence[Sequence[Scored]]) -> "Sample":
        """Likewise for a user's metric, which is given tables with the resampled images."""
        scores = np.array([[own(*run) for run in runs] for runs in orders])
        resampled = [np.mean([_resampled_own(own, run) for run in runs], axis=0) for runs in orders]
        return cls(scores[0] if len(orders) == 1 else scores.mean(axis=1), np.array(resampled))

    @classmethod
    def mean(cls, samples: Sequence["Sample"]) -> "Sample":
        """Averages over datasets.

        Those with the same images share their resamples, so that error does not average out.
        """
        return cls(*(np.mean([getattr(each, part) for each in samples], axis=0) for part in ("repeats", "resampled")))

    def __sub__(self, other: "Sample") -> Difference:
        """Repeats are paired, and so are resamples. Orders share their images, so more do not shrink that error."""
        apart = self.repeats - other.repeats
        by_repeats = apart.std(ddof=1) / np.sqrt(len(apart)) if len(apart) > 1 else np.nan
        by_images = np.std(self.resampled - other.resampled, axis=1, ddof=1).mean()
        return Difference(float(apart.mean()), float(by_repeats), float(by_images), len(apart))


def paired_gain(name: str, runs: Sequence[Scored], baselines: Sequence[Scored], *, resamples: int = RESAMPLES) -> Gain:
    """Returns the gain in the metric `name`, over pairs of runs that share a seed and their images."""
    return (Sample.of(name, [runs], resamples) - Sample.of(name, [baselines], resamples)).interval()


def _resampled(name: str, run: Scored, count: int) -> np.ndarray:
    """Returns the run's metric in each resample of its images."""
    return np.concatenate([reweighted(name, run, weights) for weights in resampled_weights(run[0], count)])


def _resampled_own(own: OwnMetric, run: Scored) -> list[float]:
    return [own(*run, np.sort(images)) for images in _drawn_images(run[0], OWN_RESAMPLES)]


def reweighted(name: str, run: Scored, weights: np.ndarray) -> np.ndarray:
    """The metric under each row of `weights`. Accuracies are linear in them, so one product serves all rows."""
    (evaluation, offset), schedule = run, run[0].schedule
    if name not in ("mSA", "mUA", "mHA"):
        return np.array([metric(name, replace(evaluation, weights=row), offset) for row in weights])
    unweighted = replace(evaluation, weights=np.ones(len(evaluation.labels)))
    tasks = range(evaluation.tasks_done) if name == "mSA" else evaluation.scored_tasks
    seen, unseen = (
        100 * weights @ np.array([unweighted.shares(classes(t)) * evaluation.hits(t, offset) for t in tasks]).T
        for classes in (schedule.seen_classes, schedule.unseen_classes)
    )
    return {"mSA": seen, "mUA": unseen, "mHA": harmonic_mean(seen, unseen)}[name].mean(axis=1)


def resampled_weights(images: Evaluation, count: int) -> Iterator[np.ndarray]:
    """Blocks of rows of the images' weights in each resample."""
    groups, members = _groups(images)
    drawn, scale = _drawn_images(images, count), (members / np.maximum(members - 1, 1))[groups]
    while block := [*islice(drawn, max(1, MOST_WEIGHTS // len(groups)))]:
        yield images.weights * np.array([np.bincount(each, minlength=len(groups)) for each in block]) * scale


def _drawn_images(images: Evaluation, count: int) -> Iterator[np.ndarray]:
    """Rao and Wu's bootstrap: n − 1 draws from a class of n, since n understate its variance."""
    random, (groups, members) = np.random.RandomState(0), _groups(images)
    order, starts = np.argsort(groups, kind="stable"), np.cumsum(members) - members
    drawn_from = np.repeat(np.arange(len(members)), np.maximum(members - 1, 1))
    for _ in range(count):
        yield order[starts[drawn_from] + random.randint(members[drawn_from])]


def _groups(images: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """Each image's group, and their sizes. Classes of one image have no spread of their own, so they form one group."""
    pooled = np.where(np.bincount(images.labels)[images.labels] > 1, images.labels, -1)
    return np.unique(pooled, return_inverse=True, return_counts=True)[1:]
