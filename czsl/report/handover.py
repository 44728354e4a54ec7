"""Exports an experiment as a folder from which someone else can rebuild the experiment's table.

The folder holds `experiment.yaml`, the code of the user's methods and metrics, a config for each repeat, the versions
of the libraries, and a README with the table to expect. `experiment.yaml` and the configs point to the copied code,
and name datasets without their paths, so that they work on another machine.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from czsl.errors import InputError
from czsl.files import safe_name
from czsl.methods.loader.method import Method
from czsl.methods.loader.shipping import refuse_unread, relocated
from czsl.methods.loader.versions import Versions
from czsl.overwriting import write_folder
from czsl.report.tables import formats
from czsl.report.tables.scores import scores_table
from czsl.storage.experiment import Experiment
from czsl.training.config_file import config_text
from czsl.training.result import Result
from czsl.yaml_files import to_yaml

log = logging.getLogger(__name__)

_README = """# {name}

To rebuild the table below, run this in this folder. `--data-root DIR` says where the datasets are on your machine.

```sh
czsl experiment experiment.yaml
```

It repeats every search and every run. The numbers are equal with the versions in `versions.yaml`, on the same kind of
processor, with as many threads a trial. `configs/` has what each repeat selected, and its seed, for
`czsl train --config`.

"""


def write_handover(experiment: Experiment, folder: Path, force: bool, include: Sequence[str] = ()) -> None:
    if not experiment.design:
        raise InputError(
            f"An earlier release of czsl ran {experiment.name}, and did not store enough to export it. Repeat the "
            "command that made the comparison, and then export it."
        )
    files = {name: text.encode() for name, text in experiment.design["files"].items()}
    if files:
        log.info("Copied for your metrics: %s.", ", ".join(files))
    methods = _users_methods(experiment)
    refuse_unread(include, methods)
    exported_names: dict[str, str] = {}  # from NAME@CODE to the name by which the folder's files refer to the method
    left_out: dict[str, str] = {}
    for method in methods:
        # A method in a package goes to the top of the folder, because Python finds it from the working folder.
        home = f"methods/{method.code}/" if method.file else ""
        python_text = partial(Versions(experiment.out).text_of, method)
        copied = relocated(method, python_text, include, home)
        files |= copied.files
        left_out |= copied.left_out
        exported_names[f"{method.name}@{method.code}"] = copied.name

    document = _without_local_paths(experiment.design["document"])
    failed = [row for row in document["rows"] if "@" in row["method"] and row["method"] not in exported_names]
    if failed:
        raise InputError(
            f"The row '{failed[0]['label']}' failed, so the comparison cannot be exported. Repeat the comparison with "
            "that row's method fixed, or without that row."
        )
    document["rows"] = [{**row, "method": exported_names.get(row["method"], row["method"])} for row in document["rows"]]
    texts = {"experiment.yaml": to_yaml(document)}

    distinct_versions: list[dict[str, Any]] = []
    for cell_number, cell in enumerate(experiment.cells, start=1):
        cell_name = safe_name(f"{cell.column}-{cell.label}")
        for repeat, result in enumerate(experiment.results(cell), start=1):
            config = _portable_config(result, exported_names)
            texts[f"configs/{cell_number}-{cell_name}-{repeat}.yaml"] = config_text(config)
            versions = {**result.versions, "threads": result.recipe.threads}
            if versions not in distinct_versions:
                distinct_versions.append(versions)
    texts["versions.yaml"] = to_yaml({"runs": distinct_versions, "optuna": experiment.design["optuna"]})
    table = formats.markdown(scores_table(experiment, experiment.metrics))
    texts["README.md"] = _README.format(name=experiment.name) + _files_left_out(left_out) + table
    files |= {name: text.encode() for name, text in texts.items()}
    write_folder(folder, "comparison", files, force=force)


def _portable_config(result: Result, exported_names: Mapping[str, str]) -> dict[str, Any]:
    """Returns a run's config without the local data folder, and with the path of the method's copied file."""
    config = result.config
    config["data"]["folder"] = None
    method = result.recipe.method
    if method.file:
        file_and_class = exported_names[f"{method.name}@{method.code}"]
        config["method_file"] = file_and_class.rpartition(":")[0]
    return config


def _users_methods(experiment: Experiment) -> list[Method]:
    """Returns the methods that are not bundled. Each method lists every file that any of its runs read."""
    files: dict[Method, dict[str, str]] = {}
    for cell in experiment.cells:
        for repeat in cell.repeats:
            method = repeat.recipe.method
            if not method.bundled:
                files.setdefault(method, {}).update(method.files)
    return [replace(method, files=read) for method, read in files.items()]


def _without_local_paths(document: Mapping[str, Any]) -> dict[str, Any]:
    """Replaces each dataset's path by the name of its folder. czsl then looks for that name under --data-root."""
    portable = dict(document)
    portable["datasets"] = [{**entry, "dataset": Path(entry["dataset"]).name} for entry in document["datasets"]]
    if "tune_on" in document:
        portable["tune_on"] = Path(document["tune_on"]).name
    return portable


def _files_left_out(digests: Mapping[str, str]) -> str:
    if not digests:
        return ""
    lines = "".join(f"    {name}  {digest}\n" for name, digest in digests.items())
    return (
        "The methods also read the following files, which are not in this folder. Each is listed with the start of "
        f"its SHA-256 digest.\n\n{lines}\n"
    )
