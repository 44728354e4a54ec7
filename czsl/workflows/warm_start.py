"""`--start-from`: what did best elsewhere, as the first trials here. Only parameters carry over, never scores."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from czsl import fields
from czsl.errors import InputError
from czsl.hpo.space import nearest
from czsl.hpo.study_spec import StudySpec
from czsl.protocol.calibration import RULES
from czsl.storage.selection import Filter, matching_studies, only_study
from czsl.storage.study import StoredStudy
from czsl.training.recipe import Params
from czsl.yaml_files import as_mapping, read_yaml

Config = dict[str, dict[str, Any]]

_SECTIONS = ("params", "data", "protocol")
FROM_A_STUDY = 3


def earlier_bests(given: object, out: Path) -> list[Config]:
    """Returns earlier best configs: from a config or its file, or from a study's id, name or folder."""
    path = Path(str(given)).expanduser()
    if isinstance(given, dict) or path.is_file():
        config = given if isinstance(given, dict) else read_yaml(path)
        sections = {key.lower(): value for key, value in config.items()}
        if "params" not in sections:
            raise InputError(
                f"`--start-from` takes a study, or a config that `czsl export` wrote. {given} has no 'params'."
            )
        return [{name: as_mapping(sections.get(name) or {}, name) for name in _SECTIONS}]
    if (path / "study.json").is_file():
        study = StoredStudy(path)
    elif path.suffix in (".yaml", ".yml") or len(path.parts) > 1:
        raise InputError(f"`--start-from`: there is no config or study at {path}.")
    else:
        study = only_study(matching_studies(out, Filter({"study": str(given)})))
    if not (best := study.best()):
        raise InputError(f"`--start-from`: {study.folder.name} has no finished trial.")
    others = (trial.outcome.recipe for trial in study.leaders() if trial.number != best.trial)
    configs = [replace(recipe, solved=None).to_dict() for recipe in [best.result.recipe, *others][:FROM_A_STUDY]]
    return [{name: config[name] for name in _SECTIONS} for config in configs]


def starting_points(spec: StudySpec, bests: list[Config]) -> list[Params]:
    """Moves each earlier best to its nearest point in the study's space. A missing hyperparameter takes its default."""
    config_class = spec.method.load().config_class
    points: list[Params] = []
    for config in bests:
        params = config["params"]
        same_data = config["data"].get("fingerprint") == spec.source.fingerprint
        saw_later_tasks = same_data and config["protocol"].get("select_on") != "prefix"
        if saw_later_tasks and spec.protocol.select_on == "prefix":
            raise InputError(
                "The study or config in `--start-from` was tuned on this dataset's later tasks, which "
                "`--select-on prefix` must not see. Start from a prefix search, or from another dataset."
            )
        if not (shared := [name for name in spec.space if name in params]):
            raise InputError(
                f"`--start-from` has none of the hyperparameters that are searched here: {', '.join(spec.space)}."
            )
        values = {**spec.defaults, **{name: fields.parse(config_class, name, params[name]) for name in shared}}
        offered = spec.space["seen_offset"].grid() if "seen_offset" in spec.space else []
        if values.get("seen_offset") and values["seen_offset"] not in offered:  # it was solved for elsewhere
            values["seen_offset"] = next((rule for rule in RULES if rule in offered), values["seen_offset"])
        points.append(nearest(spec.space, values))
    return points
