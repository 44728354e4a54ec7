"""`--start-from`: what did best elsewhere, as the first trials here. Only parameters carry over, never scores."""

import logging
from pathlib import Path

from czsl import fields
from czsl.errors import InputError
from czsl.protocol.calibration import RULES
from czsl.studies.plan import Plan
from czsl.studies.selection import Filter, matching_studies, only_study
from czsl.studies.study import Study
from czsl.training.recipe import Params
from czsl.yaml_files import as_mapping, read_yaml

log = logging.getLogger(__name__)

FROM_A_STUDY = 3


def earlier_bests(given: object, out: Path) -> list[Params]:
    """From a config or its file, or from a study's id, name or folder."""
    if isinstance(given, dict) or (path := Path(str(given)).expanduser()).is_file():
        config = given if isinstance(given, dict) else read_yaml(path)
        sections = {key.lower(): value for key, value in config.items()}
        if "params" not in sections:
            raise InputError(
                f"--start-from takes a study, or a config that `czsl export` wrote. {given} has no 'params'."
            )
        return [as_mapping(sections["params"], "params")]
    if (path / "study.json").is_file():
        study = Study(path)
    elif path.suffix in (".yaml", ".yml") or len(path.parts) > 1:
        raise InputError(f"--start-from: there is no config or study at {path}.")
    else:
        study = only_study(matching_studies(out, Filter({"study": str(given)})))
    if not (best := study.best()):
        raise InputError(f"--start-from: {study.folder.name} has no finished trial.")
    others = (trial.outcome.recipe.params for trial in study.favourites() if trial.number != best.trial)
    return [best.result.recipe.params, *others][:FROM_A_STUDY]


def starting_points(plan: Plan, bests: list[Params]) -> list[Params]:
    """Each at its nearest in the plan's space. A field that one lacks takes its default."""
    config_class, points = plan.method.load().config_class, list[Params]()
    for params in bests:
        if not (shared := [name for name in plan.space if name in params]):
            raise InputError(f"--start-from has none of the fields that are searched here: {', '.join(plan.space)}.")
        values = {**plan.default_params, **{name: fields.parse(config_class, name, params[name]) for name in shared}}
        offered = plan.space["seen_offset"].grid() if "seen_offset" in plan.space else []
        if values.get("seen_offset") and values["seen_offset"] not in offered:  # it was solved for elsewhere
            values["seen_offset"] = next((rule for rule in RULES if rule in offered), values["seen_offset"])
        points.append({name: plan.space[name].nearest(value) for name, value in values.items()})
    if points and plan.protocol.select_on == "prefix":
        log.warning(
            "If what --start-from names was tuned on this dataset's later tasks, this search has seen them too."
        )
    return points
