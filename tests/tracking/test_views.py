"""The saved view of a search's trials."""

import json

from czsl.tracking.tracker import Tracker


def test_the_view_shows_the_score_and_plots_every_trial_of_a_conditional_space(work, records):
    space = """
        lambda_a: {choices: [1, 2]}
        alpha: {low: 1, high: 1000, when: {lambda_a: [2]}}
        seen_offset: {choices: [0, past]}
    """
    (work.folder / "space.yaml").write_text(space)
    flags = ["--dataset=demo", "--classes=12", "--tasks=3", "--method=eszsl", "--space=space.yaml", "--in-process"]
    work.call("search", *flags, "--sampler=grid", "--trials=9")
    (study,) = work.studies()
    tracker = Tracker(records, study)
    tracker.finish("FINISHED")
    tags = records.client.get_experiment(tracker.experiment).tags
    view = json.loads(tags[f"mlflow.sharedViewState.{study.token[:12]}"])
    # MLflow would drop the trials without alpha, and the trials with either 0 or `past`.
    assert [chart["selectedParams"] for chart in view["compareRunCharts"]] == [["lambda_a"], ["alpha"]]
    assert view["selectedColumns"][0] == "metrics.`val_mHA`"
