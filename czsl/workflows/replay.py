"""Checks that a user's method still computes what it did, before its stored results are reused.

czsl records a method's files, but it cannot see an environment variable, a file that C code opens, or a folder's
listing. So a command first trains one stored run again. If the outcome differs, the method gets a new version, and no
stored result is reused. A command that resumes after an interruption has made this check already.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from czsl.data.source import Source
from czsl.errors import DamagedError, InputError
from czsl.execution.executor import Executor
from czsl.execution.jobs import Job
from czsl.hashing import digest
from czsl.methods.loader.method import Method
from czsl.storage.runs import Store, read_run
from czsl.training.recipe import Recipe
from czsl.training.result import Result
from czsl.workflows.batch import Watcher, run_jobs

log = logging.getLogger(__name__)

OTHER_OUTCOME = (
    "gave another outcome when one of its stored runs was trained again. Either something that it reads has changed, "
    "such as an environment variable or a data file, or it does not replay exactly on this device."
)


@contextmanager
def replaying(
    executor: Executor, recipes: Sequence[Recipe], command: str, refuse: bool = False
) -> Iterator[Mapping[Method, Method]]:
    """Checks each user's method among `recipes`, and yields the version under which each method's results go.

    `command` names what is asked of these recipes. If the block is interrupted, the same command needs no replay.
    `refuse` is for a command that cannot start anew, because it works on a stored study.
    """
    versions = executor.store.versions
    verified = {}
    keys = {}  # names the command's work, for each version of a user's method
    for method in dict.fromkeys(recipe.method for recipe in recipes):
        verified[method] = method
        if not method.sources:
            continue
        key = _key(method, recipes, command)
        needs_replay = not executor.store.harmless_edit and not versions.is_unfinished(method, key)
        if needs_replay and not _replays_alike(executor, method, recipes):
            if refuse:
                raise InputError(f"{method.label} {OTHER_OUTCOME} Search again, or give `--harmless-edit`.")
            log.warning(
                "%s %s So its runs are trained anew. If no score can change, give `--harmless-edit`.",
                method.label,
                OTHER_OUTCOME,
            )
            verified[method] = versions.begin_anew(method)
        keys[verified[method]] = key
    resumed = {method for method, key in keys.items() if versions.is_unfinished(method, key)}
    for method, key in keys.items():
        versions.note_unfinished(method, key, unfinished=True)
    try:
        yield verified
    except Exception:
        # A refusal, such as "already running", must not take the mark from the command that set it.
        for method, key in keys.items():
            versions.note_unfinished(method, key, unfinished=method in resumed)
        raise
    for method, key in keys.items():
        versions.note_unfinished(method, key, unfinished=False)


def _replays_alike(executor: Executor, method: Method, recipes: Sequence[Recipe]) -> bool:
    """Whether the method's stored results may be reused. To find out, one run of each dataset is trained again."""
    store = executor.store
    for data in dict.fromkeys(recipe.data for recipe in recipes if recipe.method == method):
        if stored := _first_run(store, method, data):
            log.info("Training one stored run of %s again, to check that its stored results still hold.", method.label)
            recipe = replace(stored.recipe.with_params({"seen_offset": 0.0}), method=method, data=data, solved=None)
            label = f"The replay of {method.label}"
            job = Job(None, recipe, stored.stage, reuses=False, resumes=False, stores=False, label=label)
            [replay] = run_jobs(executor, store.out, [job], Watcher())
            # A method that now fails has changed. The command's own runs will report the failure.
            if not replay.result or not same_outcome(replay.result, stored):
                return False
    return True


def same_outcome(one: Result, other: Result) -> bool:
    assert one.evaluation
    assert other.evaluation
    same_gaps = np.array_equal(one.evaluation.gaps, other.evaluation.gaps)
    return same_gaps and np.array_equal(one.evaluation.leads, other.evaluation.leads)


def _key(method: Method, recipes: Sequence[Recipe], command: str) -> str:
    own = [replace(recipe, method=Method(method.name)) for recipe in recipes if recipe.method == method]
    return digest([command, [recipe.identity() for recipe in own]])


def _first_run(store: Store, method: Method, data: Source) -> Result | None:
    """Returns the run that stands for a version's results on that data, or None if the version has no results there.

    It is always the same run, since every later run was checked against that one.
    """
    noted = store.versions.first_runs(method)
    if noted is not None and data.fingerprint not in noted:
        return None
    try:
        return read_run(store.path((noted or {}).get(str(data.fingerprint), "none")))
    except DamagedError:  # it was removed, or an earlier release did not note it
        pass
    for run, result in store.all():
        recipe = result.recipe
        same_version = (recipe.method.name, recipe.method.code) == (method.name, method.code)
        if (
            same_version
            and recipe.data.fingerprint == data.fingerprint
            and run == recipe.digest(result.stage, result.device)
        ):
            return read_run(store.path(run))
    return None
