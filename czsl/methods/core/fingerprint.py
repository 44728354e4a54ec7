"""All of a user's code that a learner can reach: classes, functions, and the values that they name.

It starts from the live class, not from a file. So it holds for a class in a notebook's cell, and the rest of a script,
such as the call that starts the search, is no part of it.
"""

import ast
import dataclasses
import dis
import functools
import importlib.util
import logging
import re
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from czsl.hashing import digest, digest_arrays
from czsl.methods.core.catalogue import METHODS, REVISIONS
from czsl.methods.core.sources import computed_by, file_text, function_text, is_library, nested


class Reach:
    def __init__(self, learner: type) -> None:
        self.definitions: dict[str, Any] = {}  # classes and functions, by their qualified names
        self.modules: set[str] = set()
        self._texts: dict[str, set[str]] = {}
        self._package = learner.__module__.partition(".")[0]  # it counts as the user's even when it is installed
        self._visited: dict[int, object] = {}
        self._pending: deque[Any] = deque()
        self._text(learner)
        while self._pending:
            definition = self._pending.popleft()
            self.definitions[definition.__qualname__] = definition
            self.modules.add(definition.__module__)
            if isinstance(definition, type):
                self._add_class(definition)
            else:
                self._add_function(definition)

    @property
    def parts(self) -> dict[str, str]:
        """A digest of each class, function and value."""
        return {name: digest(sorted(texts))[:8] for name, texts in self._texts.items()}

    def _add(self, name: str, text: str) -> None:
        self._texts.setdefault(name, set()).add(text)

    def _is_users(self, module: str | None, file: str | None = None) -> bool:
        package = str(module).partition(".")[0]
        if package in ("czsl", self._package):
            return package != "czsl"
        file = file or getattr(sys.modules.get(str(module)), "__file__", None)
        return module == "__main__" or bool(file and not is_library(file))

    def _add_class(self, cls: type) -> None:
        self._add(cls.__qualname__, self._text(cls.__bases__))
        for name, member in vars(cls).items():
            if _bears_on_a_run(cls, name, member):
                self._add(f"{cls.__qualname__}.{name}", self._text(member))
        for method, revision in REVISIONS.items():
            if revision > 1 and any(f"{base.__module__}:{base.__name__}" == METHODS[method] for base in cls.__mro__):
                self._add(f"czsl's {method}", str(revision))

    def _add_function(self, function: FunctionType) -> None:
        name, code = function.__qualname__, function.__code__
        self._add(name, function_text(code) + self._text([function.__defaults__, function.__kwdefaults__]))
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # the cell is empty
                self._add(variable, self._text(cell.cell_contents))
        instructions = [instruction for each in nested(code) for instruction in dis.get_instructions(each)]
        attributes = {attribute for each in nested(code) for attribute in each.co_names}
        used = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        self._add_globals(function.__globals__, used, attributes)
        for position, instruction in enumerate(instructions):
            if instruction.opname == "IMPORT_NAME":
                level, names = (each.argval for each in instructions[position - 2 : position])
                dots = "." * level if isinstance(level, int) else ""
                self._add_import(dots + instruction.argval, names or (), function.__globals__.get("__package__"))

    def _add_globals(self, namespace: Mapping[str, Any], names: Iterable[str], attributes: set[str]) -> None:
        for name in sorted(name for name in names if name in namespace and not name.startswith("__")):
            value, module = namespace[name], namespace.get("__name__")
            if isinstance(value, ModuleType) and self._is_users(value.__name__, _location(value)):
                if self._first_visit((id(value), *sorted(attributes))):
                    self.modules.add(value.__name__)
                    self._add_globals(vars(value), attributes, attributes)
                continue
            text = self._text(value)
            # What a file computes as it is imported, such as the time or its own folder, differs between processes.
            if module != "__main__" and (statements := computed_by(namespace.get("__file__") or "", name)):
                text = "\n".join(map(ast.unparse, statements))
                if self._first_visit((module, name)):
                    named = {node.id for each in statements for node in ast.walk(each) if isinstance(node, ast.Name)}
                    self._add_globals(namespace, named, attributes)
            self._add(name, text)

    def _add_import(self, name: str, members: Iterable[str], package: str | None) -> None:
        """A module that a function imports as it runs may not be loaded yet, so its whole file counts."""
        with suppress(ImportError, ValueError, AttributeError, TypeError):
            module = importlib.util.resolve_name(name, package)
            top = importlib.util.find_spec(module.partition(".")[0])
            if not top or not self._is_users(module, top.origin or next(iter(top.submodule_search_locations or ()))):
                return
            if not (spec := importlib.util.find_spec(module)):
                return
            if spec.origin and self._first_visit((module,)):
                self.modules.add(module)
                self._add(module, text := file_text(spec.origin))
                for node in ast.walk(ast.parse(text)):
                    if isinstance(node, ast.ImportFrom):
                        imported = "." * node.level + (node.module or "")
                        self._add_import(imported, [alias.name for alias in node.names], spec.parent)
                    elif isinstance(node, ast.Import):
                        for alias in node.names:
                            self._add_import(alias.name, (), None)
            if spec.submodule_search_locations:
                for member in members:
                    self._add_import(f"{module}.{member}", (), None)

    def _first_visit(self, key: tuple[object, ...]) -> bool:
        return self._visited.setdefault(hash(key), key) is key

    def _text(self, value: Any, within: tuple[int, ...] = ()) -> str:
        """A value as text. A class or a function of the user's is only named here, and gets a part of its own."""
        if value is None or isinstance(value, int | float | str | bytes):
            return repr(value)
        if id(value) in within:
            return "..."

        def texts(items: Iterable[Any]) -> list[str]:
            return [self._text(item, (*within, id(value))) for item in items]

        if isinstance(value, type | FunctionType):
            home = value.__globals__.get("__name__") if isinstance(value, FunctionType) else None
            if not self._is_users(home or value.__module__):
                if hasattr(value, "__wrapped__"):  # a library's decorator, on what may be the user's function
                    return texts([value.__wrapped__])[0]
                return f"{str(value.__module__).partition('.')[0]}.{value.__qualname__}"
            if id(value) not in self._visited:
                self._visited[id(value)] = value
                self._pending.append(value)
            if isinstance(value, FunctionType) and value.__name__ == "<lambda>":
                return function_text(value.__code__)
            return value.__qualname__
        if isinstance(value, ModuleType | logging.Logger):
            return getattr(value, "__name__", "a logger")
        if isinstance(value, torch.Tensor):
            value = value.detach().cpu().double().numpy()
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            return digest_arrays(value)
        if isinstance(value, set | frozenset):
            return digest(sorted(texts(value)))
        if isinstance(value, list | tuple | deque | Mapping):
            return digest(texts(value.items() if isinstance(value, Mapping) else value))
        if (contents := _contents(value)) is not None:
            return str(texts(contents))
        if isinstance(value, torch.nn.Module):
            return str([repr(value), *texts([type(value), value.state_dict()])])
        if self._is_users(type(value).__module__) or dataclasses.is_dataclass(value):
            public = {name: part for name, part in getattr(value, "__dict__", {}).items() if name[:2] != "__"}
            return str(texts([type(value), public]))
        return re.sub(r"0x[0-9a-fA-F]+", "", repr(value))


def _bears_on_a_run(cls: type, name: str, member: object) -> bool:
    if name in ("search_space", "_abc_impl", "__repr__", "__replace__", "__annotate_func__"):
        return False
    if not name.startswith("__"):
        return True
    if not isinstance(function := getattr(member, "__func__", member), FunctionType):
        return False
    return not (dataclasses.is_dataclass(cls) and function.__code__.co_filename == "<string>")  # `dataclass` wrote it


def _contents(wrapper: object) -> list[Any] | None:
    if isinstance(wrapper, property):
        return [wrapper.fget, wrapper.fset]
    if isinstance(wrapper, functools.partial):
        return [wrapper.func, wrapper.args, wrapper.keywords]
    if isinstance(wrapper, functools.cached_property):
        return [wrapper.func]
    if isinstance(wrapper, MethodType):
        return [wrapper.__func__, wrapper.__self__]
    return [wrapper.__wrapped__] if hasattr(wrapper, "__wrapped__") else None  # as a static or a cached function has


def _location(module: ModuleType) -> str | None:
    """A folder without `__init__.py` has no file."""
    return vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
