import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from czsl.protocol.calibration import best_offset
from czsl.protocol.evaluation import Evaluation
from czsl.protocol.metrics import class_accuracies, metric, metrics
from czsl.protocol.stream import Schedule

STATIC = Schedule(np.array([1, 2, 3]), np.array([[1, 3], [2, 3], [3, 3]]), scored=2)


def evaluated(schedule, labels, *scores):
    evaluation = Evaluation.empty(schedule, np.array(labels))
    for each in scores:
        evaluation = evaluation.extended(np.array_split(np.array(each, float), 2))
    return evaluation


def predicting(*classes):
    return np.eye(3)[list(classes)]


def test_a_static_stream_worked_out_on_paper():
    labels = [0, 0, 0, 0, 1, 1, 2]
    steps = predicting(0, 0, 0, 0, 1, 0, 0), predicting(0, 0, 1, 1, 1, 1, 2), predicting(0, 0, 0, 1, 0, 0, 2)
    evaluation = evaluated(STATIC, labels, *steps)
    assert class_accuracies(evaluation, 0).tolist() == [[100, 50, 0], [50, 100, 100], [75, 0, 100]]
    found = metrics(evaluation, 0)
    assert found["mSA"] == pytest.approx((100 + 75 + 175 / 3) / 3)
    assert found["mUA"] == pytest.approx((25 + 100) / 2)
    assert found["mHA"] == pytest.approx((40 + 2 * 75 * 100 / 175) / 2)
    assert found["BWT"] == pytest.approx(((75 - 100) + (37.5 - 75)) / 2)
    assert found["forgetting"] == pytest.approx((50 + (25 + 100) / 2) / 2)


def test_one_task_worked_out_on_paper():
    """The gaps are 3 and 1 for the seen images, and 2 and 0.5 for the unseen ones. The last has the wrong leader."""
    offline = Schedule(np.array([1]), np.array([[1, 3]]), scored=1)
    evaluation = evaluated(offline, [0, 0, 1, 2], [[3, 0, 0], [1, 0, 0], [3, 1, 0], [1.5, 1, 0]])
    expected = {"mSA": 100, "mUA": 0, "mHA": 0, "BWT": None, "forgetting": None, "top1": 50, "mAUC": 25}
    expected |= {"lastH": 0, "BWT_seen": None, "forgetting_seen": None}
    assert metrics(evaluation, 0).items() >= expected.items()
    assert best_offset(evaluation) == 2.5
    assert metric("mHA", evaluation, 2.5) == 50


def test_a_class_without_images_drops_out():
    evaluation = evaluated(Schedule(np.array([2]), np.array([[2, 3]]), 1), [0, 0, 2], predicting(0, 1, 2))
    assert metric("mSA", evaluation, 0) == 50
    assert metric("mUA", evaluation, 0) == 100


LABELS = np.arange(18) % 3
OFFSETS = np.linspace(-4, 4, 33) + 0.013


def random_scores(seed):
    random = np.random.RandomState(seed)
    return [random.randn(18, 3) + np.eye(3)[LABELS] for _ in range(3)]


@given(st.integers(0, 1000))
def test_no_offset_beats_the_solved_one(seed):
    evaluation = evaluated(STATIC, LABELS, *random_scores(seed))
    best = metric("mHA", evaluation, best_offset(evaluation))
    for offset in OFFSETS:
        assert metric("mHA", evaluation, offset) <= best + 1e-9


@given(st.integers(0, 1000))
def test_an_offset_is_subtracted_from_the_seen_classes_scores(seed):
    scores = random_scores(seed)
    evaluation = evaluated(STATIC, LABELS, *scores)
    for offset in OFFSETS:
        shifted = [each - offset * (np.arange(3) < seen) for each, seen in zip(scores, STATIC.seen, strict=True)]
        literal = [[100 * np.mean(each.argmax(1)[c == LABELS] == c) for c in range(3)] for each in shifted]
        assert class_accuracies(evaluation, offset) == pytest.approx(np.array(literal))


def test_calibration_does_not_pass_for_backward_transfer():
    """A model that never changes its scores neither forgets nor gains, whatever is subtracted from the seen ones."""
    labels, scores = [0, 1, 2], [[2, 1.5, 0], [0, 2, 1.5], [0, 0, 2]]
    evaluation = evaluated(STATIC, labels, scores, scores, scores)
    assert class_accuracies(evaluation, 1)[:, 0].tolist() == [0, 100, 100]
    for offset in (0, 1):
        assert metrics(evaluation, offset)["BWT"] == 0
        assert metrics(evaluation, offset)["forgetting"] == 0
