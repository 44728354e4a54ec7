"""Under which version of its code a method's results go."""

from collections.abc import Sequence

from czsl.methods.core.method import Method
from czsl.methods.core.reopening import trust
from czsl.methods.core.versions import Version
from czsl.studies.store import Store
from czsl.studies.study import stored_studies


def settle(store: Store, methods: Sequence[Method], code: str | None = None) -> dict[Method, Method]:
    """From each method as it was loaded to the one under which its results are stored.

    After a harmless edit that is its latest version, or the one that `code` names.
    """
    settled = {}
    for method in dict.fromkeys(methods):
        trust(method)
        earlier = _known(store, method) if store.harmless_edit and not method.bundled else []
        vouched_for = next((version for version in earlier if code in (None, version.code)), None)
        if code is None and vouched_for and store.versions.matching(method):
            vouched_for = None  # this very code has results of its own
        settled[method] = store.versions.settle(method, vouched_for)
    return settled


def _known(store: Store, method: Method) -> list[Version]:
    """Studies from before format 3 know their code themselves."""
    versions = store.versions.of(method)
    studies = sorted(stored_studies(store.out), key=lambda study: study.used, reverse=True)
    return versions + [
        Version(method.name, study.plan.method.code or "", [*study.plan.default.params])
        for study in studies
        if study.plan.method.name == method.name
    ]
