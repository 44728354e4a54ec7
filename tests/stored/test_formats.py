"""What a release stored must open in every later one. Each folder here was written by its release: never rewrite it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

SEARCH = "search --dataset demo --classes 12 --tasks 3 --method gp-lda --trials 3"


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def test_a_stored_study_config_and_model_open(work, dataset, folder):
    shutil.copytree(folder, work.folder, dirs_exist_ok=True)
    assert "3 trials already" in work.call(*SEARCH.split()).err
    assert len(work.mlflow()[2]) == 3
    exported = work.call("export", "--json").json["config"]["result"]
    assert "confirmed" in exported["marks"]
    replayed = work.call("train", "--config", "best.yaml", "--on", "val", "--json").json
    assert replayed["mHA"] == pytest.approx(exported["validation"], abs=0.5)  # another processor rounds otherwise
    work.call("report")
    assert "as given to czsl train" in (work.folder / "runs" / "report" / "tables.md").read_text()

    known = dataset.labels < 12
    np.save(work.folder / "x.npy", dataset.features[known])
    predicted = work.call("predict", "--model", "model.pt", "--features", "x.npy", "--json").json["predictions"]
    assert np.mean(np.array(dataset.class_names)[dataset.labels[known]] == predicted) > 0.7
