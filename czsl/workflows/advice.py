"""The one command that is most worth running after a search."""

from czsl.fields import as_list
from czsl.hpo.space_file import SPACES
from czsl.hpo.study_spec import StudySpec
from czsl.storage.study import StoredStudy
from czsl.training.recipe import resolve_protocol
from czsl.workflows.experiment.spec import spelt


def next_step(study: StoredStudy) -> tuple[str, list[str]]:
    """Returns the reason for the suggested command, and its words."""
    spec = study.spec
    best = study.best()
    name = study.name or study.id
    assert best
    if spec.space_name == "icgzsl" and spec.method.bundled and best.outcome == "no gain":
        fixed = ["--quick"] if spec.quick else []
        reason = "since these five hyperparameters moved the score little, search those that do"
        return reason, ["search", *_flags(spec), *fixed, "--space", "icgzsl-focused", "--start-from", name]
    if best.caveat:
        return "test whether its gain is noise", ["confirm", "--study", name]
    bundled_space = (SPACES / f"{spec.space_name}.yaml").exists() and spec.method.bundled
    if spec.quick and bundled_space:
        reason = "search at the full budget, from what did best here"
        return reason, ["search", *_flags(spec), "--space", spec.space_name, "--start-from", name]
    return "keep the configuration", ["export", "--study", name, "--to", "best.yaml"]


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
