"""`czsl.list_methods`."""

import dataclasses
import inspect
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from czsl import fields
from czsl.api.calls import public_call
from czsl.api.display import Shown
from czsl.api.keywords import MethodLike
from czsl.data.source import BENCHMARK_TASKS
from czsl.errors import InputError
from czsl.hpo.space_file import WrittenSpace
from czsl.labels import shown
from czsl.methods.loader.method import Method
from czsl.methods.registry import METHODS
from czsl.report.tables.table import Table


@dataclass(frozen=True, repr=False)
class Listing(Shown):
    """A table of the bundled methods, or of one method's hyperparameters. `czsl.list_methods` returns a listing.

    Example:
        >>> listing = czsl.list_methods()
        >>> listing.kind, list(listing.rows[0])
        ('methods', ['name', 'kind', 'about'])
    """

    kind: str  # either `methods` or `hyperparameters`
    rows: list[dict[str, Any]]  # a dict for each method, or for each hyperparameter

    def parts(self) -> list[Table | str]:
        cells = [["" if value is None else shown(value) for value in row.values()] for row in self.rows]
        return [Table(self.kind, "", list(self.rows[0]), cells)]

    def to_dict(self) -> dict[str, Any]:
        """Returns the dict that the command prints with `--json`."""
        return {self.kind: self.rows}


@public_call()
def list_methods(method: MethodLike | None = None) -> Listing:
    """Lists the bundled methods, or the hyperparameters of one method.

    Args:
        method: the method whose hyperparameters you want, given as in `czsl.search`. Without this argument, the bundled
            methods are listed.

    Returns:
        A `Listing`. A hyperparameter's row has its default, its default search range and its meaning.

    Example:
        >>> [row["name"] for row in czsl.list_methods("eszsl").rows]
        ['seen_offset', 'alpha', 'lambda_a']
    """
    if method is None:
        return Listing("methods", [_summary(name) for name in METHODS])
    found = Method.of(method)
    config_class = found.load().config_class
    try:
        space, _ = WrittenSpace.of(None, found).read(config_class, "demo", ["demo", *BENCHMARK_TASKS])
    except InputError:  # it declares none
        space = {}
    rows = [
        {
            "name": field.name,
            "default": getattr(config_class(), field.name),
            "searched": str(space[field.name]) if field.name in space else None,
            "meaning": _meaning(config_class, field),
        }
        for field in dataclasses.fields(config_class)
    ]
    return Listing("hyperparameters", rows)


def _summary(name: str) -> dict[str, Any]:
    learner = Method.of(name).load()
    config = learner.config_class()
    about, _, _ = (inspect.getdoc(inspect.getmodule(learner)) or "").partition("\n")
    kind = "transductive" if config.transductive else "inductive"
    return {"name": name, "kind": f"{kind}, {config.only_setting}" if config.only_setting else kind, "about": about}


def _meaning(config_class: type, field: dataclasses.Field) -> str:
    kinds = fields.kinds(config_class, field.name)
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    return field.metadata.get("help", "") + (f" ({', '.join(map(str, choices))})" if choices else "")
