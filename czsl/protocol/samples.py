"""A configuration's runs, seen as a sample of what the configuration might have scored.

A score varies with the seed, with the class order, and with the images that happen to be held out. Repeated runs show
the first two kinds of noise. A bootstrap shows the third: the held-out images are drawn again with replacement, and
the metric is computed on each such resample. The bootstrap's seed is fixed, so runs on the same images get the same
resamples, and two samples can be compared in pairs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice

import numpy as np

from czsl.protocol.calibration import harmonic_mean
from czsl.protocol.evaluation import Evaluation, Offset
from czsl.protocol.gain import Difference, Gain
from czsl.protocol.metrics import metric
from czsl.protocol.predictions import OwnMetric

RESAMPLES = 200
OWN_RESAMPLES = 50  # the number of resamples for a user's own metric
MOST_WEIGHTS = 2**24  # how many image weights are held in memory at once
Scored = tuple[Evaluation, Offset]  # a run, and its seen offset


@dataclass(frozen=True)
class Sample:
    repeats: np.ndarray  # independent scores: one for each seed, or with several class orders, for each order
    resampled: np.ndarray  # (orders, resamples of the images): the mean over seeds

    @classmethod
    def of(cls, name: str, orders: Sequence[Sequence[Scored]], resamples: int = RESAMPLES) -> "Sample":
        """Makes a sample of the metric `name`. `orders` holds a list of runs for each class order.

        Runs that were scored on the same images get the same resamples.
        """
        scores = np.array([[metric(name, evaluation, offset) for evaluation, offset in runs] for runs in orders], float)
        resampled = []
        for runs in orders:
            by_run = [_resampled(name, run, resamples) for run in runs]
            resampled.append(np.mean(by_run, axis=0))
        repeats = scores[0] if len(orders) == 1 else scores.mean(axis=1)
        return cls(repeats, np.array(resampled))

    @classmethod
    def of_own(cls, own: OwnMetric, orders: Sequence[Sequence[Scored]]) -> "Sample":
        """Makes a sample of a user's metric. The metric is called with a table of predictions for each resample."""
        scores = np.array([[own(evaluation, offset) for evaluation, offset in runs] for runs in orders])
        resampled = []
        for runs in orders:
            by_run = [_resampled_own(own, run) for run in runs]
            resampled.append(np.mean(by_run, axis=0))
        repeats = scores[0] if len(orders) == 1 else scores.mean(axis=1)
        return cls(repeats, np.array(resampled))

    @classmethod
    def mean(cls, samples: Sequence["Sample"]) -> "Sample":
        """Averages the samples of several datasets.

        Datasets with the same images share their resamples, so the error from those images does not average out.
        """
        repeats = np.mean([sample.repeats for sample in samples], axis=0)
        resampled = np.mean([sample.resampled for sample in samples], axis=0)
        return cls(repeats, resampled)

    def __sub__(self, other: "Sample") -> Difference:
        """Returns the paired difference: repeat by repeat, and resample by resample.

        All class orders share their images, so more orders do not shrink the error that comes from the images.
        """
        differences = self.repeats - other.repeats
        by_repeats = differences.std(ddof=1) / np.sqrt(len(differences)) if len(differences) > 1 else np.nan
        by_images = np.std(self.resampled - other.resampled, axis=1, ddof=1).mean()
        return Difference(float(differences.mean()), float(by_repeats), float(by_images), len(differences))


def paired_gain(name: str, runs: Sequence[Scored], baselines: Sequence[Scored], *, resamples: int = RESAMPLES) -> Gain:
    """Returns the gain in the metric `name`, over pairs of runs that share a seed and their images."""
    difference = Sample.of(name, [runs], resamples) - Sample.of(name, [baselines], resamples)
    return difference.interval()


def _resampled(name: str, run: Scored, count: int) -> np.ndarray:
    """Returns the run's metric in each resample of its images."""
    evaluation, _ = run
    return np.concatenate([reweighted(name, run, weights) for weights in resampled_weights(evaluation, count)])


def _resampled_own(own: OwnMetric, run: Scored) -> list[float]:
    evaluation, offset = run
    return [own(evaluation, offset, np.sort(images)) for images in _drawn_images(evaluation.labels, OWN_RESAMPLES)]


def reweighted(name: str, run: Scored, weights: np.ndarray) -> np.ndarray:
    """Returns the run's metric for each row of `weights`. A row holds a weight for each image.

    Accuracies are linear in the weights. So for mSA, mUA and mHA, one matrix product serves all rows.
    """
    evaluation, offset = run
    if name not in ("mSA", "mUA", "mHA"):
        return np.array([metric(name, replace(evaluation, weights=row), offset) for row in weights])
    unweighted = replace(evaluation, weights=np.ones(len(evaluation.labels)))
    tasks = range(evaluation.tasks_done) if name == "mSA" else evaluation.scored_tasks
    percent_weights = 100 * weights

    def accuracies(classes_after: Callable[[int], slice]) -> np.ndarray:
        hit_shares = [unweighted.shares(classes_after(task)) * evaluation.hits(task, offset) for task in tasks]
        return percent_weights @ np.array(hit_shares).T  # (rows of weights, tasks)

    seen = accuracies(evaluation.schedule.seen_classes)
    unseen = accuracies(evaluation.schedule.unseen_classes)
    by_metric = {"mSA": seen, "mUA": unseen, "mHA": harmonic_mean(seen, unseen)}
    return by_metric[name].mean(axis=1)


def resampled_weights(images: Evaluation, count: int) -> Iterator[np.ndarray]:
    """Yields the images' weights in `count` resamples, one row for each. The rows come in blocks, to limit memory."""
    labels = images.labels
    groups, sizes = _resampling_groups(labels)
    scale = (sizes / np.maximum(sizes - 1, 1))[groups]  # makes up for drawing only n − 1 of a group's n images
    blocks: Iterable[np.ndarray]
    if count * len(labels) <= MOST_WEIGHTS:
        blocks = [_kept_times_drawn(tuple(labels.tolist()), count)]
    else:
        blocks = _times_drawn(labels, count)
    for times_drawn in blocks:
        yield images.weights * times_drawn * scale


@lru_cache(maxsize=1)
def _kept_times_drawn(labels: tuple[int, ...], count: int) -> np.ndarray:
    """Returns the only block of `_times_drawn`. Drawing is slow, and all runs with these labels get the same draws."""
    (block,) = _times_drawn(np.array(labels), count)
    return block.astype(np.min_scalar_type(block.max()))


def _times_drawn(labels: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Yields how often each image is drawn, in blocks with one row for each resample."""
    resamples = _drawn_images(labels, count)
    rows_per_block = max(1, MOST_WEIGHTS // len(labels))
    while block := list(islice(resamples, rows_per_block)):
        yield np.array([np.bincount(drawn, minlength=len(labels)) for drawn in block])


def _drawn_images(labels: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Yields the indices of the images in each of `count` resamples, by Rao and Wu's bootstrap.

    That bootstrap draws n − 1 images from a class of n images, because n draws would understate the class's variance.
    """
    random = np.random.RandomState(0)
    groups, sizes = _resampling_groups(labels)
    images_by_group = np.argsort(groups, kind="stable")
    group_starts = np.cumsum(sizes) - sizes
    group_of_draw = np.repeat(np.arange(len(sizes)), np.maximum(sizes - 1, 1))
    for _ in range(count):
        positions_in_group = random.randint(sizes[group_of_draw])
        yield images_by_group[group_starts[group_of_draw] + positions_in_group]


def _resampling_groups(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the group within which each image is resampled, and the size of each group.

    A group is usually a class. A class with one image has no spread of its own, so all such classes form one group.
    """
    class_sizes = np.bincount(labels)
    pooled_labels = np.where(class_sizes[labels] > 1, labels, -1)
    _, groups, sizes = np.unique(pooled_labels, return_inverse=True, return_counts=True)
    return groups, sizes
