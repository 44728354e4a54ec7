"""The versions of users' methods that a results folder has met. Runs and studies are filed under their `code`.

A version grows by the files that its runs open, and is used again only while every one of them matches.
"""

import dataclasses
import difflib
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from filelock import BaseFileLock

from czsl.errors import InputError
from czsl.files import read_json, replacing, write_json
from czsl.hashing import digest
from czsl.locks import file_lock
from czsl.methods.loader.method import Method
from czsl.methods.loader.sources import PACKAGE, Sources, content_digest

log = logging.getLogger(__name__)

MOST_DIFF_LINES = 40


@dataclass
class Version:
    method: str
    code: str  # a harmless edit has that of the version that it goes on with
    fields: list[str]  # of its config, when that code began
    id: str = ""
    loaded: str = ""  # a digest of what importing it read
    file: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    used: float = 0
    tested_on: list[str] = field(default_factory=list)  # the fingerprints of the data whose test images scored it
    first_runs: dict[str, str] | None = None  # its first stored run, by the data's fingerprint; None if not noted
    unfinished: list[str] = field(default_factory=list)  # the commands that are running, or were interrupted


class Versions:
    def __init__(self, out: Path) -> None:
        self.folder = out / "code"
        self._in_use: dict[Method, Version] = {}

    def resolve_versions(self, method: Method, declared_equal_to: Version | None = None) -> Method:
        """Returns the method with the code under which its results are stored.

        The user may declare it equal to another.
        """
        if method.bundled:
            return method
        with self._locked():
            found = self.matching(method)
            if not found or (declared_equal_to and declared_equal_to.code != found.code):
                found = self._begin(method, declared_equal_to)
            found.used = time.time()
            self._save(found, method.sources)
        return self._use(method, found)

    def begin_anew(self, method: Method) -> Method:
        """Returns a resolved method under a new version, although its files are the same."""
        earlier = self._in_use.pop(method)
        with self._locked():
            name = self._free_name(earlier.loaded)
            fields = list(_defaults(method))
            version = Version(method.name, name, fields, name, earlier.loaded, method.file, dict(earlier.files))
            version.used, version.first_runs = time.time(), {}
            self._save(version, method.sources)
        return self._use(method, version)

    def first_runs(self, method: Method) -> Mapping[str, str] | None:
        return self._in_use[method].first_runs

    def note_run(self, method: Method, fingerprint: str, run: str) -> None:
        """Notes a stored run, if it is the version's first on that data."""
        version = self._in_use.get(method)
        if version and version.first_runs is not None and fingerprint not in version.first_runs:
            with self._editing(method) as version:
                version.first_runs = {fingerprint: run, **(version.first_runs or {})}

    def is_unfinished(self, method: Method, command: str) -> bool:
        return command in self._in_use[method].unfinished

    def note_unfinished(self, method: Method, command: str, unfinished: bool) -> None:
        with self._editing(method) as version:
            others = [each for each in version.unfinished if each != command]
            version.unfinished = [*others, command] if unfinished else others

    def matching(self, method: Method) -> Version | None:
        """Finds the version whose files all match.

        Two methods of one call never share one: each may yet open other files.
        """
        taken = {version.id for other, version in self._in_use.items() if other.file != method.file}
        sources = method.sources
        for version in self.of(method):
            alike = version.loaded == method.code and version.id not in taken
            if alike and all(sources and sources.now(key) == entry for key, entry in version.files.items()):
                return version
        return None

    def of(self, method: Method) -> list[Version]:
        """Lists the versions with that method's name: those in its own file first, and among them the latest."""
        versions = []
        for path in self.folder.glob("*.json"):
            with suppress(InputError):  # a damaged one is never matched, so its runs are trained again
                versions.append(Version(**read_json(path)["version"]))
        versions = [version for version in versions if version.method == method.name]
        return sorted(versions, key=lambda version: (version.file == method.file, version.used), reverse=True)

    def note(self, method: Method, files: Mapping[str, str]) -> list[str]:
        """Adds what a run has opened. Returns the files that no longer hold what its version has recorded."""
        if not (version := self._in_use.get(method)) or files.items() <= version.files.items():
            return []
        with self._editing(method) as version:
            changed = [key for key, entry in files.items() if version.files.get(key, entry) != entry]
            if not changed:
                version.files |= files
        return changed

    def note_tested(self, method: Method, fingerprint: str) -> int:
        """Notes that test images score this version. Returns how many of the method's versions they have scored."""
        if method not in self._in_use or not method.sources:
            return 1
        with self._editing(method) as version:
            version.tested_on = sorted({*version.tested_on, fingerprint})
        relatives = [each for each in self.of(method) if each.file == method.file]
        return len({each.code for each in relatives if fingerprint in each.tested_on})

    def difference(self, files: Mapping[str, str], sources: Sources) -> str:
        """The files that differ from a record, and then a diff of those whose texts are kept. Empty if none does."""
        changed = [key for key, entry in files.items() if not key.startswith(PACKAGE) and sources.now(key) != entry]
        lines: list[str] = []
        for key in changed:
            with suppress(OSError, UnicodeError):
                then, now = (path.read_text() for path in (self._text(key, files[key]), sources.path(key)))
                lines += difflib.unified_diff(then.splitlines(), now.splitlines(), key, key, n=1, lineterm="")
        return "\n".join([", ".join(changed), *lines[:MOST_DIFF_LINES]])

    def text_of(self, method: Method, key: str) -> bytes | None:
        """Returns one of a method's Python files as it was when it ran, if it was kept."""
        path = self._text(key, method.files[key])
        return path.read_bytes() if key.endswith(".py") and path.exists() else None

    def keeps_texts_of(self, method: Method) -> bool:
        texts = [self._text(key, entry) for key, entry in method.files.items() if key.endswith(".py")]
        return bool(texts) and all(text.exists() for text in texts)

    def _use(self, method: Method, version: Version) -> Method:
        resolved = under_version(method, version)
        self._in_use[resolved] = version
        return resolved

    @contextmanager
    def _editing(self, method: Method) -> Iterator[Version]:
        """Yields a resolved method's version as it is stored now, since other commands may use it too, and saves it."""
        with self._locked():
            path = self.folder / f"{self._in_use[method].id}.json"
            version = self._in_use[method] = Version(**read_json(path)["version"])
            yield version
            self._save(version, method.sources)

    def _free_name(self, name: str) -> str:
        while (self.folder / f"{name}.json").exists():
            name = digest(name)[:8]
        return name

    def _begin(self, method: Method, declared_equal_to: Version | None) -> Version:
        loaded = str(method.code)
        name = self._free_name(loaded)
        if not declared_equal_to and (earlier := [each for each in self.of(method) if each.file == method.file]):
            self._explain(method, earlier[0])
        code = declared_equal_to.code if declared_equal_to else name
        fields = declared_equal_to.fields if declared_equal_to else list(_defaults(method))
        # What the earlier code opened in training, this will too. A change of it must not go unnoticed.
        known = (
            {key: method.sources.now(key) for key in declared_equal_to.files}
            if declared_equal_to and method.sources
            else {}
        )
        version = Version(method.name, code, fields, name, loaded, method.file, {**known, **method.files})
        version.first_runs = declared_equal_to.first_runs if declared_equal_to else {}
        return version

    def _explain(self, method: Method, earlier: Version) -> None:
        if not method.sources:
            log.info("%s is given as a class, so earlier results serve only with harmless_edit=True.", method.label)
            return
        changed = [key for key, entry in earlier.files.items() if method.sources.now(key) != entry]
        log.info(
            "%s has changed, in: %s. So nothing that is stored serves. If no score can change, give --harmless-edit.",
            *(method.label, ", ".join(changed or method.files.keys() - earlier.files.keys())),
        )

    def _save(self, version: Version, sources: Sources | None) -> None:
        for key, entry in version.files.items():
            content = sources.python_text(key) if sources else None
            if content is not None and not self._text(key, entry).exists() and content_digest(key, content) == entry:
                with replacing(self._text(key, entry)) as temporary:
                    temporary.write_bytes(content)
        write_json(self.folder / f"{version.id}.json", {"version": asdict(version)})

    def _text(self, key: str, entry: str) -> Path:
        return self.folder / "texts" / Path(f"{entry}-{Path(key).name}").name

    def _locked(self) -> BaseFileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return file_lock(self.folder / ".lock")


def under_version(method: Method, version: Version) -> Method:
    """Returns the method with a version's code, and with the hyperparameters that it has gained since that version."""
    added = {name: default for name, default in _defaults(method).items() if name not in version.fields}
    return replace(method, code=version.code, added_fields=added)


def _defaults(method: Method) -> dict[str, object]:
    return {
        each.name: each.default if each.default_factory is dataclasses.MISSING else each.default_factory()
        for each in dataclasses.fields(method.load().config_class)
    }
