"""Under which version of its code a method's results go."""

from collections.abc import Sequence

from czsl.hpo.study_spec import StudySpec
from czsl.methods.loader.method import Method
from czsl.methods.loader.reopening import trust
from czsl.methods.loader.versions import Version
from czsl.storage.runs import Store
from czsl.storage.study import stored_studies


def resolve_versions(
    store: Store, methods: Sequence[Method], code: str | None = None, specs: Sequence[StudySpec] = ()
) -> dict[Method, Method]:
    """Maps each loaded method to the version under which its results are stored.

    After a harmless edit that is its latest version, or the one that `code` names. A class gets a new version at
    every call, so it goes on with the latest that has a study of one of `specs`.
    """
    resolved = {}
    for method in dict.fromkeys(methods):
        trust(method)
        earlier = _known(store, method) if store.harmless_edit and not method.bundled else []
        if earlier and not method.sources and (resumed := _code_of_study(store, method, specs)):
            earlier.sort(key=lambda version: version.code != resumed)
        declared_equal_to = next((version for version in earlier if code in (None, version.code)), None)
        if code is None and declared_equal_to and store.versions.matching(method):
            declared_equal_to = None  # this very code has results of its own
        resolved[method] = store.versions.resolve_versions(method, declared_equal_to)
    return resolved


def _code_of_study(store: Store, method: Method, specs: Sequence[StudySpec]) -> str | None:
    for study in sorted(stored_studies(store.out), key=lambda study: study.used, reverse=True):
        if any(spec.method == method and {*spec.differences(study.spec)} <= {"code"} for spec in specs):
            return study.spec.method.code
    return None


def _known(store: Store, method: Method) -> list[Version]:
    """Returns a method's versions, the latest first. Those from before format 3 are known only from their studies."""
    versions = store.versions.of(method)
    studies = sorted(stored_studies(store.out), key=lambda study: study.used, reverse=True)
    return versions + [
        Version(method.name, study.spec.method.code or "", [*study.spec.default.params])
        for study in studies
        if study.spec.method.name == method.name
    ]
