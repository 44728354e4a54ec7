"""Who asked for a result, and how. It is noted as MLflow's tags when the work begins, and copied there later."""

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

MAX_TAGS, MAX_TEXT = 50, 4000
# czsl finds its own runs by these, or writes them itself.
_TAKEN = (
    "baseline best_config best_trial column command copied dataset described error experiment fingerprint git_dirty "
    "kind marks method objective outcome protocol quick results_folder row search selection state study trained trial "
    "verdict"
)


def provenance(methods: Sequence[Method], tags: Mapping[str, object]) -> dict[str, str]:
    """The user, the command, the commit of the user's code, and the user's own tags."""
    for key, value in tags.items():
        if not re.fullmatch(r"\w[\w .-]{0,99}", str(key)) or len(str(value)) > MAX_TEXT or len(tags) > MAX_TAGS:
            raise InputError(
                f"--tag takes up to {MAX_TAGS} keys of letters, digits and _ . - with values of up to {MAX_TEXT:,} "
                f"characters. '{key}' is not such a tag."
            )
        if key in _TAKEN.split() or key.startswith(("mlflow.", "best.")):
            raise InputError(f"czsl or MLflow sets the tag '{key}' itself. Call yours 'my_{key}', say.")
    program, *words = sys.argv or [""]
    program = "czsl" if Path(program).parts[-2:] == ("czsl", "__main__.py") else Path(program).name
    command = shlex.join([program, *words])
    for secret in secrets_in(command):
        command = command.replace(secret, "***")
    found = {"mlflow.source.name": program, "command": command[:MAX_TEXT]}
    with suppress(KeyError, OSError):  # a container's user may have no name
        found["mlflow.user"] = getpass.getuser()
    folder = next((method.sources.folder for method in methods if method.sources), Path.cwd())
    return found | _commit(folder) | {key: str(value) for key, value in tags.items()}


def secrets_in(text: str) -> list[str]:
    """The credentials of any address in it: before its host, or in its query."""
    before_host = re.findall(r"://(?:[^/@\s:]*:)?([^\s/]+)@", text)
    in_query = re.findall(r"[?&;][\w.-]*(?:pass|pwd|token|secret|key|sig|auth|cred)[\w.-]*=([^&;\s]+)", text, re.I)
    return [*before_host, *(in_query if "://" in text else [])]


def _commit(folder: Path) -> dict[str, str]:
    git = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    with suppress(OSError, subprocess.SubprocessError):  # there is no git, or no repository
        lines = subprocess.run(git, cwd=folder, capture_output=True, check=True, timeout=10).stdout.splitlines()
        if commit := re.fullmatch(rb"# branch.oid ([0-9a-f]+)", lines[0]):
            edited = any(not line.startswith(b"#") for line in lines)
            return {"mlflow.source.git.commit": commit[1].decode(), "git_dirty": str(edited).lower()}
    return {}
