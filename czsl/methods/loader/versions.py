"""The versions of users' methods that have run in a results folder. Runs are stored under a version's code.

Each version is one JSON file in the folder `code/`. A version starts with the files that importing the method reads.
When a run opens a further file, that file is added to the version. A later command reuses the version only if all of
its files are unchanged. Otherwise the command begins a new version, and no stored run is reused. With `--harmless-edit`
the new version takes the earlier version's code, so the stored runs are reused.

`code/texts/` keeps the Python files of each version, so that czsl can show what has changed.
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
    code: str  # after a harmless edit, this is the code of the earlier version
    fields: list[str]  # the config's fields when that code was first used
    id: str = ""
    loaded: str = ""  # a digest of the files that importing the method read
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

        `declared_equal_to` is an earlier version, if the user has declared the edits since that version harmless.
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
            version = Version(
                method=method.name,
                code=name,
                fields=list(_defaults(method)),
                id=name,
                loaded=earlier.loaded,
                file=method.file,
                files=dict(earlier.files),
                used=time.time(),
                first_runs={},
            )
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

        Two methods of one command never share a version, because each method may still open other files.
        """
        taken = {version.id for other, version in self._in_use.items() if other.file != method.file}
        sources = method.sources
        for version in self.of(method):
            if version.loaded != method.code or version.id in taken:
                continue
            if all(sources and sources.now(key) == entry for key, entry in version.files.items()):
                return version
        return None

    def of(self, method: Method) -> list[Version]:
        """Lists the versions with the method's name. Versions of the same file come first, and the latest first."""
        versions = []
        for path in self.folder.glob("*.json"):
            with suppress(InputError):  # a damaged version is never matched, so its runs are trained again
                versions.append(Version(**read_json(path)["version"]))
        versions = [version for version in versions if version.method == method.name]
        return sorted(versions, key=lambda version: (version.file == method.file, version.used), reverse=True)

    def note(self, method: Method, files: Mapping[str, str]) -> list[str]:
        """Adds the files that a run has opened to the method's version. Returns those that have changed, if any."""
        version = self._in_use.get(method)
        if not version or files.items() <= version.files.items():
            return []
        with self._editing(method) as version:
            changed = [key for key, entry in files.items() if version.files.get(key, entry) != entry]
            if not changed:
                version.files |= files
        return changed

    def note_tested(self, method: Method, fingerprint: str) -> int:
        """Notes that test images score this version. Returns how many of the method's versions were so scored."""
        if method not in self._in_use or not method.sources:
            return 1
        with self._editing(method) as version:
            version.tested_on = sorted({*version.tested_on, fingerprint})
        relatives = [each for each in self.of(method) if each.file == method.file]
        return len({each.code for each in relatives if fingerprint in each.tested_on})

    def difference(self, files: Mapping[str, str], sources: Sources) -> str:
        """Names the files that differ from the record `files`, and adds a diff. Returns "" if no file differs."""
        changed = [key for key, entry in files.items() if not key.startswith(PACKAGE) and sources.now(key) != entry]
        lines: list[str] = []
        for key in changed:
            with suppress(OSError, UnicodeError):
                then = self._text_path(key, files[key]).read_text()
                now = sources.path(key).read_text()
                lines += difflib.unified_diff(then.splitlines(), now.splitlines(), key, key, n=1, lineterm="")
        return "\n".join([", ".join(changed), *lines[:MOST_DIFF_LINES]])

    def text_of(self, method: Method, key: str) -> bytes | None:
        """Returns one of a method's Python files as it was when it ran, if it was kept."""
        path = self._text_path(key, method.files[key])
        return path.read_bytes() if key.endswith(".py") and path.exists() else None

    def keeps_texts_of(self, method: Method) -> bool:
        texts = [self._text_path(key, entry) for key, entry in method.files.items() if key.endswith(".py")]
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
            version = Version(**read_json(path)["version"])
            self._in_use[method] = version
            yield version
            self._save(version, method.sources)

    def _free_name(self, name: str) -> str:
        while (self.folder / f"{name}.json").exists():
            name = digest(name)[:8]
        return name

    def _begin(self, method: Method, declared_equal_to: Version | None) -> Version:
        loaded = str(method.code)
        name = self._free_name(loaded)
        version = Version(
            method=method.name,
            code=name,
            fields=list(_defaults(method)),
            id=name,
            loaded=loaded,
            file=method.file,
            files=dict(method.files),
            first_runs={},
        )
        if not declared_equal_to:
            earlier = [each for each in self.of(method) if each.file == method.file]
            if earlier:
                self._log_why_new(method, earlier[0])
            return version
        version.code = declared_equal_to.code
        version.fields = declared_equal_to.fields
        version.first_runs = declared_equal_to.first_runs
        if method.sources:
            # The edited method will open the files that the earlier version opened, so their changes must be noticed.
            opened_earlier = {key: method.sources.now(key) for key in declared_equal_to.files}
            version.files = opened_earlier | version.files
        return version

    def _log_why_new(self, method: Method, earlier: Version) -> None:
        if not method.sources:
            log.info(
                "%s is given as a class, so czsl reuses its earlier results only with `--harmless-edit`.", method.label
            )
            return
        changed = [key for key, entry in earlier.files.items() if method.sources.now(key) != entry]
        added = method.files.keys() - earlier.files.keys()
        log.info(
            "%s has changed, in: %s. So no stored run is reused. If no score can change, give `--harmless-edit`.",
            method.label,
            ", ".join(changed or added),
        )

    def _save(self, version: Version, sources: Sources | None) -> None:
        for key, entry in version.files.items():
            content = sources.python_text(key) if sources else None
            if (
                content is not None
                and not self._text_path(key, entry).exists()
                and content_digest(key, content) == entry
            ):
                with replacing(self._text_path(key, entry)) as temporary:
                    temporary.write_bytes(content)
        write_json(self.folder / f"{version.id}.json", {"version": asdict(version)})

    def _text_path(self, key: str, entry: str) -> Path:
        return self.folder / "texts" / Path(f"{entry}-{Path(key).name}").name

    def _locked(self) -> BaseFileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return file_lock(self.folder / ".lock")


def under_version(method: Method, version: Version) -> Method:
    """Returns the method with a version's code, and with the hyperparameters that it has gained since that version."""
    added = {name: default for name, default in _defaults(method).items() if name not in version.fields}
    return replace(method, code=version.code, added_fields=added)


def _defaults(method: Method) -> dict[str, object]:
    defaults: dict[str, object] = {}
    for config_field in dataclasses.fields(method.load().config_class):
        if config_field.default_factory is dataclasses.MISSING:
            defaults[config_field.name] = config_field.default
        else:
            defaults[config_field.name] = config_field.default_factory()
    return defaults
