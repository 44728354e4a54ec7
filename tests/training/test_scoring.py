import tracemalloc

import numpy as np
import pytest

import czsl
from czsl.errors import MethodError
from czsl.methods.eszsl import Eszsl
from czsl.methods.registry import learner_class
from czsl.training import scoring
from czsl.training.loop import TrainingLoop
from tests.builders import new_run


def returning(convert):
    class Converted(Eszsl):
        def scores(self, features, attributes):
            return convert(super().scores(features, attributes))

    return Converted


@pytest.mark.parametrize(
    "convert",
    [
        lambda scores: scores.double() + 1e9,
        lambda scores: scores.numpy(),
        lambda scores: scores.double().numpy() + 1e9,
        lambda scores: (scores.double() * 1e9).long() + 10**12,
    ],
)
def test_scores_lose_no_precision_and_may_be_arrays(dataset, convert):
    plain, converted = (new_run(dataset, method, alpha=1).finish() for method in ("eszsl", returning(convert)))
    assert converted.metrics == pytest.approx(plain.metrics, abs=0.01)
    assert plain.metrics["mHA"] > 5


@pytest.mark.parametrize(
    ("convert", "words"), [(lambda scores: None, "a NoneType"), (lambda scores: scores.T, "shape")]
)
def test_what_is_no_matrix_of_scores_is_refused(dataset, convert, words):
    with pytest.raises(MethodError, match=words):
        new_run(dataset, returning(convert)).step()


@pytest.mark.parametrize("method", ["gp-lda", "icgzsl", "czsl-cv", "gazsl"])
def test_scoring_in_blocks_changes_only_rounding(dataset, method, monkeypatch):
    budget = {"epochs": 1, "steps": 5, "classifier_steps": 5}
    whole = new_run(
        dataset, method, **{k: v for k, v in budget.items() if hasattr(learner_class(method).config_class, k)}
    )
    whole.step()
    monkeypatch.setattr(scoring, "BLOCK_SCORES", 7 * 18)
    (blocks := TrainingLoop(whole.recipe, whole.stream, whole.device)).step()
    np.testing.assert_allclose(blocks.evaluation.gaps, whole.evaluation.gaps, atol=1e-4)


@pytest.mark.slow
def test_large_data_is_scored_in_bounded_blocks(tmp_path, monkeypatch):
    random, classes = np.random.RandomState(0), 2000
    attributes, labels = random.rand(classes, 8), np.arange(5 * classes) % classes
    data = czsl.Dataset.from_arrays(attributes[labels] + 0.01 * random.randn(len(labels), 8), labels, attributes)
    method = returning(lambda scores: np.array(scores.numpy(), float))  # NumPy's memory can be traced, and torch's not

    def peak(**arguments):
        tracemalloc.start()
        run = czsl.train(method=method, out=tmp_path, **arguments)
        return run, (tracemalloc.get_traced_memory()[1], tracemalloc.stop())[0]

    old, old_bytes = peak(dataset=data, tasks=2, set={"seen_offset": 0})
    monkeypatch.setattr(scoring, "BLOCK_SCORES", 10**5)
    new, new_bytes = peak(config={**old.config, "score_rows": 50}, rerun=True)  # as format 2 wrote it
    assert new_bytes < classes**2 * 8 / 4 < old_bytes / 4
    assert new.metrics == pytest.approx(old.metrics, abs=0.1)
