"""Under which version of its code a method's results go."""

from collections.abc import Sequence

from czsl.methods.loader.method import Method
from czsl.methods.loader.reopening import trust
from czsl.methods.loader.versions import Version
from czsl.storage.runs import Store
from czsl.storage.study import stored_studies


def resolve_versions(store: Store, methods: Sequence[Method], code: str | None = None) -> dict[Method, Method]:
    """Maps each loaded method to the version under which its results are stored.

    After a harmless edit that is its latest version, or the one that `code` names.
    """
    resolved = {}
    for method in dict.fromkeys(methods):
        trust(method)
        earlier = _known(store, method) if store.harmless_edit and not method.bundled else []
        declared_equal_to = next((version for version in earlier if code in (None, version.code)), None)
        if code is None and declared_equal_to and store.versions.matching(method):
            declared_equal_to = None  # this very code has results of its own
        resolved[method] = store.versions.resolve_versions(method, declared_equal_to)
    return resolved


def _known(store: Store, method: Method) -> list[Version]:
    """Studies from before format 3 know their code themselves."""
    versions = store.versions.of(method)
    studies = sorted(stored_studies(store.out), key=lambda study: study.used, reverse=True)
    return versions + [
        Version(method.name, study.spec.method.code or "", [*study.spec.default.params])
        for study in studies
        if study.spec.method.name == method.name
    ]
