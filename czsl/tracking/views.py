"""A saved view of MLflow's runs page, which shows one search's trials in a table and in parallel coordinates.

MLflow's own view would show no score, and would plot the fields that come first in the alphabet.

MLflow silently leaves a run out of a plot if the run lacks one of the axes. It also leaves runs out if an axis mixes
numbers and words. So the first plot has only the axes on which every trial can be drawn. A conditional hyperparameter
gets a further plot, of the trials that used it.
"""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from czsl.storage.study import StoredStudy
from czsl.training.recipe import Params

MOST_WORDS = 30  # MLflow draws at most this many different words on one axis


def links_to_trials(client: MlflowClient, experiment: str, parent: str, study: StoredStudy) -> str:
    """Saves the view of a study whose run is `parent`, and returns links to the view in Markdown."""
    key = study.token[:12]
    try:
        client.set_experiment_tag(experiment, f"mlflow.sharedViewState.{key}", json.dumps(_view(parent, study)))
    except MlflowException:  # a server may let only its owner edit an experiment
        return ""
    links = []
    for text, mode in (("Table of its trials", "TABLE"), ("Parallel coordinates of its trials", "CHART")):
        query = urlencode({"viewStateShareKey": key, "compareRunsMode": mode, "workflowType": "machine_learning"})
        links.append(f"[{text}](#/experiments/{experiment}/runs?{query})")
    return " · ".join(links)


def _view(parent: str, study: StoredStudy) -> dict[str, Any]:
    metric = f"val_{study.spec.objective}"
    names = list(study.spec.space)
    trials = [trial.params for trial in study.leaders()]
    sections = []
    charts = []
    for number, (title, axes) in enumerate(_plots(names, trials)):
        section = f"czsl-{number}"
        sections.append({"uuid": section, "name": title, "display": True, "isReordered": False, "columns": 1})
        chart = {"uuid": f"{section}-plot", "type": "PARALLEL", "metricSectionId": section, "isGenerated": False}
        charts.append({**chart, "showAllRuns": True, "selectedParams": axes, "selectedMetrics": [metric]})
    return {
        "searchFilter": f"tags.`mlflow.parentRunId` = '{parent}' AND tags.state = 'complete'",
        "orderByKey": f"metrics.`{metric}`",
        "orderByAsc": False,
        "selectedColumns": [f"metrics.`{metric}`", *(f"params.`{name}`" for name in names)],
        "compareRunSections": sections,
        "compareRunCharts": charts,
        "runsHiddenMode": "SHOW_ALL",
    }


def _plots(names: Sequence[str], trials: Sequence[Params]) -> list[tuple[str, list[str]]]:
    """Returns each plot's title and axes. `names` are the searched hyperparameters, and `trials` hold their values."""
    groups = {"All complete trials": list(trials)}
    for name in names:
        users = [trial for trial in trials if name in trial]
        if users and users not in groups.values():
            groups[f"Only the trials that used {name}"] = users
    found = []
    for title, group in groups.items():
        axes = [name for name in names if _can_draw_all(name, group)]
        # MLflow draws no lines to an axis that has one value. A conditional axis stays, since it selects the trials.
        useful = [name for name in axes if _varies(name, group) or not _can_draw_all(name, trials)]
        if axes:
            found.append((title, useful or axes))
    return found


def _varies(name: str, trials: Sequence[Params]) -> bool:
    return any(trial[name] != trials[0][name] for trial in trials)


def _can_draw_all(name: str, trials: Sequence[Params]) -> bool:
    if not all(name in trial for trial in trials):
        return False
    is_number = [type(trial[name]) in (int, float) for trial in trials]
    if any(is_number):
        return all(is_number)
    return len({str(trial[name]) for trial in trials}) <= MOST_WORDS
