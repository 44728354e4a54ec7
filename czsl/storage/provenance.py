"""Provenance: who asked for a result, and with which command and code.

These facts are stored in the form of MLflow tags when the work begins, and are copied to MLflow later.
"""

import getpass
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from czsl.errors import InputError
from czsl.methods.loader.method import Method

MAX_TAGS = 50
MAX_TEXT = 4000
# A user may not set these tags, since czsl finds its own runs by them or writes them itself.
_RESERVED_TAGS = (
    "baseline best_config best_trial column command copied dataset described error experiment fingerprint git_dirty "
    "kind marks method objective outcome protocol quick results_folder row search selection state study trained trial "
    "verdict"
)


def provenance(methods: Sequence[Method], tags: Mapping[str, object]) -> dict[str, str]:
    """The user, the command, the commit of the user's code, and the user's own tags."""
    for key, value in tags.items():
        is_valid_key = re.fullmatch(r"\w[\w .-]{0,99}", str(key))
        if not is_valid_key or len(str(value)) > MAX_TEXT or len(tags) > MAX_TAGS:
            raise InputError(
                f"`--tag` takes up to {MAX_TAGS} keys of letters, digits and _ . - with values of up to {MAX_TEXT:,} "
                f"characters. '{key}' is not such a tag."
            )
        if key in _RESERVED_TAGS.split() or key.startswith(("mlflow.", "best.")):
            raise InputError(f"czsl or MLflow sets the tag '{key}' itself. Call yours 'my_{key}', say.")
    program_path, *arguments = sys.argv or [""]
    run_as_module = Path(program_path).parts[-2:] == ("czsl", "__main__.py")
    program = "czsl" if run_as_module else Path(program_path).name
    command = shlex.join([program, *arguments])
    for secret in secrets_in(command):
        command = command.replace(secret, "***")
    found = {"mlflow.source.name": program, "command": command[:MAX_TEXT]}
    with suppress(KeyError, OSError):  # a container's user may have no name
        found["mlflow.user"] = getpass.getuser()
    code_folders = (method.sources.folder for method in methods if method.sources)
    folder = next(code_folders, Path.cwd())
    found |= _commit_tags(folder)
    found |= {key: str(value) for key, value in tags.items()}
    return found


def secrets_in(text: str) -> list[str]:
    """Returns the credentials of any URL in the text. They can stand before the URL's host, or in its query."""
    if "://" not in text:
        return []
    before_host = re.findall(r"://(?:[^/@\s:]*:)?([^\s/]+)@", text)
    in_query = re.findall(r"[?&;][\w.-]*(?:pass|pwd|token|secret|key|sig|auth|cred)[\w.-]*=([^&;\s]+)", text, re.I)
    return before_host + in_query


def _commit_tags(folder: Path) -> dict[str, str]:
    git = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    with suppress(OSError, subprocess.SubprocessError):  # there is no git, or no repository
        status = subprocess.run(git, cwd=folder, capture_output=True, check=True, timeout=10)
        lines = status.stdout.splitlines()
        if commit := re.fullmatch(rb"# branch.oid ([0-9a-f]+)", lines[0]):
            edited = any(not line.startswith(b"#") for line in lines)
            return {"mlflow.source.git.commit": commit[1].decode(), "git_dirty": str(edited).lower()}
    return {}
