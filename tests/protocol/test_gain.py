"""Simulated configurations, whose accuracy varies with the seed and with the images that were drawn."""

import numpy as np
import pytest

from czsl.protocol.evaluation import Evaluation
from czsl.protocol.gain import Gain, Statistic, paired_gain, statistic
from czsl.protocol.stream import Schedule
from czsl.studies.verdict import judged

LABELS = np.arange(120) % 20
SCHEDULE = Schedule(np.array([10]), np.array([[10, 20]]), scored=1)
EMPTY = Evaluation.empty(SCHEDULE, LABELS)


def runs(random, level, seed_noise, seeds=4):
    """Every seed finds the same images hard, so more seeds do not average the images' luck away."""
    difficulty, gaps = random.rand(len(LABELS)), np.where(LABELS < 10, 1.0, -1.0)[None]
    hits = [difficulty < level + seed_noise * random.randn() for _ in range(seeds)]
    return [(Evaluation(SCHEDULE, LABELS, EMPTY.weights, gaps, each[None]), 0.0) for each in hits]


def claims(true_gain, seed_noise, repeats):
    random = np.random.RandomState(0)
    sides = ((runs(random, 0.5 + true_gain, seed_noise), runs(random, 0.5, seed_noise)) for _ in range(repeats))
    return [paired_gain("top1", *pair, resamples=60) for pair in sides]


@pytest.mark.parametrize("seed_noise", [0, 0.05, 0.2])
def test_equal_configurations_are_told_apart_no_more_often_than_the_level(seed_noise):
    gains = claims(0, seed_noise, 300)
    assert np.mean([gain.distinguishable for gain in gains]) <= 0.05 + 2 * (0.05 * 0.95 / 300) ** 0.5
    # Nor by being uselessly wide. With 4 seeds, Student's quantile is up to 1.6 times the normal one.
    needed = 1.96 * np.std([gain.mean for gain in gains])
    assert 0.9 < np.mean([gain.high - gain.mean for gain in gains]) / needed < (1.7 if seed_noise > 0.1 else 1.3)


def test_the_gain_is_the_mean_difference_and_its_seed_part_is_students():
    """Every image of a run is right or every one is wrong, so resampling them changes nothing."""
    random = np.random.RandomState(0)
    gain = paired_gain("top1", [runs(random, level, 0, 1)[0] for level in (1, 1, 1, 0)], runs(random, 0, 0))
    assert (gain.mean, gain.high - gain.mean, gain.mean - gain.low) == pytest.approx((75, 79.561, 79.561), abs=1e-3)


def test_a_large_gain_is_found():
    assert np.mean([gain.low > 0 for gain in claims(0.35, 0.02, 50)]) >= 0.9


def test_the_deviation_is_the_samples():
    assert statistic([1, 2, 3]) == Statistic(mean=2, std=1, n=3)
    assert statistic([1]) == Statistic(mean=1, std=None, n=1)


@pytest.mark.parametrize(("gain", "words"), [((2, 1, 3), "better"), ((-2, -3, -1), "worse"), ((2, -1, 5), "luck")])
def test_the_verdict_follows_the_interval(gain, words):
    assert words in judged(Gain(*gain), "mHA", "the default")
