"""Decides under which version of its code a method's results are stored."""

from collections.abc import Sequence

from czsl import upgrade
from czsl.hpo.study_spec import StudySpec
from czsl.methods.loader.method import Method
from czsl.methods.loader.reopening import trust
from czsl.methods.loader.versions import Version, under_version
from czsl.storage.runs import Store
from czsl.storage.study import StoredStudy, stored_studies
from czsl.training.recipe import Recipe


def resolve_versions(
    store: Store,
    methods: Sequence[Method],
    code: str | None = None,
    specs: Sequence[StudySpec] = (),
    recipes: Sequence[Recipe] = (),
) -> dict[Method, Method]:
    """Maps each loaded method to the version under which its results are stored.

    After a harmless edit, that is the version which `code` names. Without `code`, it is the version that has done most
    of the command's work, which `specs` and `recipes` describe.
    """
    resolved = {}
    for method in dict.fromkeys(methods):
        trust(method, store.out)
        declared_equal_to = None
        if store.harmless_edit and not method.bundled:
            declared_equal_to = _version_to_go_on_with(store, method, code, specs, recipes)
        resolved[method] = store.versions.resolve_versions(method, declared_equal_to)
    return resolved


def _version_to_go_on_with(
    store: Store, method: Method, code: str | None, specs: Sequence[StudySpec], recipes: Sequence[Recipe]
) -> Version | None:
    studies = [study for study in stored_studies(store.out) if study.spec.method.name == method.name]
    known = _known(store, method, studies)
    if code is not None:
        return next((version for version in known if version.code == code), None)

    def work_done(version: Version) -> int:
        """Counts the trials and runs that the command would not have to train under that version."""
        then = under_version(method, version)
        wanted = [spec.with_method(then) for spec in specs if spec.method == method]
        own = [study for study in studies if (study.spec.method.code or "") == version.code]
        resumed = [study for study in own if any(_is_study_of(study, spec) for spec in wanted)]
        stored = [
            recipe for recipe in recipes if recipe.method == method and store.has_run_of(recipe.with_method(then))
        ]
        return sum(study.budget_spent() for study in resumed) + len(stored)

    return max(known, key=work_done, default=None)


def _is_study_of(study: StoredStudy, spec: StudySpec) -> bool:
    return study.spec.seed == spec.seed and not spec.differences(study.spec)


def _known(store: Store, method: Method, studies: Sequence[StoredStudy]) -> list[Version]:
    """Returns one version for each code: first that of today's files, and then the latest."""
    versions = store.versions.of(method)
    if todays := store.versions.matching(method):
        versions.insert(0, todays)
    latest_first = sorted(studies, key=lambda study: study.used, reverse=True)
    named_by_studies = upgrade.code_versions(study.spec.default.to_dict() for study in latest_first)
    versions += [Version(**record) for record in named_by_studies]
    by_code: dict[str, Version] = {}
    for version in versions:
        by_code.setdefault(version.code, version)
    return list(by_code.values())
