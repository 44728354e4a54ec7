"""The one command that is most worth running after a search."""

from czsl.fields import as_list
from czsl.hpo.space_file import SPACES
from czsl.hpo.study_spec import StudySpec
from czsl.spelling import as_flags
from czsl.storage.study import StoredBest, StoredStudy
from czsl.training.recipe import resolve_protocol
from czsl.workflows.experiment.spec import spelt


def default_won(study: StoredStudy, best: StoredBest) -> bool:
    """Whether the default configuration is the best, and no trial has a higher score in the search."""
    default = study.default_trial()
    return default is not None and default.number == best.trial == study.leaders()[0].number


def next_step(study: StoredStudy) -> tuple[str, list[str]]:
    """Returns the reason for the suggested command, and its words."""
    spec = study.spec
    best = study.best()
    name = study.name or study.id
    assert best
    nothing_to_test = default_won(study, best)
    if spec.space_name == "icgzsl" and spec.method.bundled and (nothing_to_test or best.outcome == "no gain"):
        fixed = ["--quick"] if spec.quick else []
        reason = "search the hyperparameters that matter more, because this search has shown no gain"
        return reason, ["search", *_flags(spec), *fixed, "--space", "icgzsl-focused", "--start-from", name]
    if best.caveat and not nothing_to_test:
        return "test the best configuration against the default, on fresh seeds and on test images", [
            "confirm",
            "--study",
            name,
        ]
    bundled_space = (SPACES / f"{spec.space_name}.yaml").exists() and spec.method.bundled
    if spec.quick and bundled_space:
        reason = as_flags("search without `--quick`, starting from the best configurations of this search")
        return reason, ["search", *_flags(spec), "--space", spec.space_name, "--start-from", name]
    return "save the configuration to a file, which `czsl train --config` can train", [
        "export",
        "--study",
        name,
        "--to",
        "best.yaml",
    ]


def _flags(spec: StudySpec) -> list[str]:
    """Returns the flags that search the same bundled method on the same problem."""
    source = spec.source
    usual = vars(resolve_protocol(source, {}))
    flags = {"dataset": source.folder or source.dataset, "features": source.features, "attributes": source.attributes}
    flags |= {"method": spec.method.name, "objective": None if spec.objective == "mHA" else spec.objective}
    flags |= {name: value for name, value in vars(spec.protocol).items() if value != usual[name]}
    words = []
    for name, value in flags.items():
        if value is not None:
            words += [f"--{name.replace('_', '-')}", ",".join(map(str, as_list(value)))]
    for name, fixed in spec.overrides.items():
        words += ["--set", spelt({name: fixed})]
    return words
