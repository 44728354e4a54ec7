"""Simulated configurations, whose accuracy varies with the seed and with the images that were drawn."""

from dataclasses import replace

import numpy as np
import pytest

from czsl.protocol.evaluation import Evaluation
from czsl.protocol.gain import Difference, Gain, Statistic, holm_levels, statistic
from czsl.protocol.metrics import metric
from czsl.protocol.samples import Sample, paired_gain, resampled_weights, reweighted
from czsl.protocol.stream import Schedule
from czsl.storage.confirmation import judged

LABELS = np.arange(120) % 20
SCHEDULE = Schedule(np.array([10]), np.array([[10, 20]]), scored=1)
EMPTY = Evaluation.empty(SCHEDULE, LABELS)


def runs(random, level, seed_noise, seeds=4):
    """Every seed finds the same images hard, so more seeds do not average the images' noise away."""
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
    assert gain.mean == pytest.approx(75, abs=1e-3)
    assert gain.high - gain.mean == pytest.approx(79.561, abs=1e-3)
    assert gain.mean - gain.low == pytest.approx(79.561, abs=1e-3)


def test_a_large_gain_is_found():
    assert np.mean([gain.low > 0 for gain in claims(0.35, 0.02, 50)]) >= 0.9


def test_the_deviation_is_the_samples():
    assert statistic([1, 2, 3]) == Statistic(mean=2, std=1, n=3)
    assert statistic([1]) == Statistic(mean=1, std=None, n=1)


@pytest.mark.parametrize(("value", "count"), [(0.1, 3), (98.9, 3), (100 / 3, 10)])
def test_equal_values_have_a_deviation_of_exactly_zero(value, count):
    assert statistic([value] * count).std == 0


def test_the_smallest_real_deviation_is_kept():
    assert statistic([1, np.nextafter(1, 2)]).std > 0


@pytest.mark.parametrize(
    ("gain", "words"), [((2, 1, 3), "better"), ((-2, -3, -1), "worse"), ((2, -1, 5), "not significant")]
)
def test_the_verdict_follows_the_interval(gain, words):
    assert words in judged(Gain(*gain), "mHA", "the default")


def experiments(gains, seed_noise, count):
    """Holm's claims about each later method against the first."""
    random = np.random.RandomState(1)
    for _ in range(count):
        first, *others = (Sample.of("mHA", [runs(random, 0.5 + gain, seed_noise, 5)], 100) for gain in gains)
        family = [other - first for other in others]
        yield [each.interval(level) for each, level in zip(family, holm_levels(family), strict=True)]


@pytest.mark.parametrize("seed_noise", [0, 0.1])
def test_five_equal_methods_give_any_claim_in_at_most_one_experiment_in_twenty(seed_noise):
    claimed = [any(gain.distinguishable for gain in gains) for gains in experiments([0] * 5, seed_noise, 300)]
    assert np.mean(claimed) <= 0.05 + (0.05 * 0.95 / 300) ** 0.5


def test_a_gap_of_three_standard_errors_is_usually_found():
    error = np.std([gains[0].mean for gains in experiments([0, 0], 0.02, 100)])
    assert np.mean([gains[0].low > 0 for gains in experiments([0, 3 * error / 100, 0, 0, 0], 0.02, 100)]) > 0.5


def test_holm_eases_the_level_as_differences_are_claimed():
    from czsl.protocol.gain import Difference

    def claims(*scores):
        family = [Difference(score, 0, 1, 5) for score in scores]
        return [each.interval(level).distinguishable for each, level in zip(family, holm_levels(family), strict=True)]

    assert claims(2.0, 2.3, 2.5) == [True] * 3  # past 1.96, 2.24 and 2.39
    assert claims(2.0, 2.3, 2.3) == [False] * 3
    assert claims(2.0, 2.1, 9) == [False, False, True]


def test_with_class_orders_the_interval_covers_them():
    """Each order has a gain of its own, which more seeds of one order would take for the truth."""
    random, found = np.random.RandomState(0), []
    for _ in range(100):
        sides = [[runs(random, 0.5 + 0.15 * random.randn(), 0, 3) for _ in range(4)] for _ in range(2)]
        over_all, over_one = (Sample.of("mHA", sides[0][:n], 40) - Sample.of("mHA", sides[1][:n], 40) for n in (4, 1))
        found.append([over_all.interval().distinguishable, over_one.interval().distinguishable])
    claimed_over_all, claimed_over_one = np.mean(found, axis=0)
    assert claimed_over_all <= 0.05
    assert claimed_over_one > 0.2


@pytest.mark.parametrize("name", ["mSA", "mUA", "mHA"])
def test_the_quick_resampling_equals_the_metric_itself(name, dataset):
    from tests.builders import new_run

    evaluation, offset = new_run(dataset, "gp-lda").finish().scored
    (weights,) = resampled_weights(evaluation, 5)
    literal = [metric(name, replace(evaluation, weights=row), offset) for row in weights]
    assert reweighted(name, (evaluation, offset), weights) == pytest.approx(literal)


@pytest.mark.parametrize(("repeats", "level", "by_images"), [(2, 0.95, 0), (3, 0.998, 0), (3, 0.99, 2), (8, 0.95, 1)])
def test_the_difference_that_could_be_seen_is_found_four_times_in_five(repeats, level, by_images):
    random, true = np.random.RandomState(0), Difference(0, 1, by_images, repeats).detectable(level)
    found = []
    for _ in range(4000):
        runs = true + by_images * random.randn() + repeats**0.5 * random.randn(repeats)
        measured = Difference(runs.mean(), runs.std(ddof=1) / repeats**0.5, by_images, repeats)
        found.append(measured.interval(level).distinguishable)
    assert np.mean(found) == pytest.approx(0.8, abs=0.02)
