"""A search's arguments, checked here and written out again for a cluster."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click.core import ParameterSource

from czsl.cli import options, search, studies
from czsl.errors import InputError

if TYPE_CHECKING:
    from czsl.cluster.launch import Launch
    from czsl.search.resources import Resources


class Search:
    def __init__(self, arguments: Sequence[str], shares_files: bool) -> None:
        """Data is checked only where the cluster shares this machine's files. Elsewhere, paths are the head node's."""
        context = search.command.make_context("search", list(arguments))
        self.flags, self.shares_files, self.out = context.params, shares_files, context.params["out"].resolve()
        if taken := options.given(self.flags, "address", "cpus", "gpus"):
            raise InputError(f"The launcher sets the search's --{next(iter(taken))}. Give its own options before `--`.")
        self.plans = search.checked_plans(self.flags, elsewhere=not shares_files)
        if shares_files:
            from czsl.search.planning import with_data

            with_data(self.plans, self.flags["data_root"])  # a download happens now: compute nodes are often offline
        typed = (name for name in self.flags if context.get_parameter_source(name) == ParameterSource.COMMANDLINE)
        self.typed = {name: self.flags[name] for name in typed}

    def check_fits(self, cpus: int, gpus: int) -> "Resources":
        from czsl.search.resources import Resources

        return studies.from_flags(Resources, self.flags).settled([{"CPU": cpus, "GPU": gpus}], "each node has")

    def launch(self, launcher: str, chosen: Mapping[str, Any], results: object, **defaults: object) -> "Launch":
        from czsl.cluster.launch import Launch

        flags = {**self.typed, **{name: value for name, value in defaults.items() if name not in self.typed}}
        flags["out"], space = results, Path(flags.get("space", "")).expanduser()
        travels = space.is_file() and not self.shares_files
        if not self.shares_files:  # the job starts in another folder
            flags["dataset"] = tuple(_absolute(name) if "/" in name else name for name in flags["dataset"])
            places = [name for name in ("data_root", "checkpoints") if "://" not in str(flags.get(name, "://"))]
            flags |= {name: _absolute(flags[name]) for name in places} | ({"space": space.name} if travels else {})
        arguments = [words for name, value in flags.items() for words in _spelt(name, value)]
        return Launch(
            launcher, self.out, arguments, chosen, [plan.method for plan in self.plans], space if travels else None
        )


def _absolute(path: str | Path) -> str:
    return str(Path(path).expanduser().absolute())


def _spelt(name: str, value: object) -> list[list[str]]:
    flag = next(parameter.opts[0] for parameter in search.command.params if parameter.name == name)
    if isinstance(value, dict):
        value = tuple(f"{key}={entry}" for key, entry in value.items())
    if value is True:
        return [[flag]]
    return [[flag, str(entry)] for entry in (value if isinstance(value, tuple) else [value])]
