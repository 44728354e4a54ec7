"""Python code as text that comments, docstrings and layout do not change."""

import ast
import dis
import functools
import linecache
import site
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

_LIBRARIES = (
    *(f"{folder}/" for folder in (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())),
    f"{Path(__file__).parents[2]}/",
    "<frozen ",
)
_LAYOUT = {"NOP", "RESUME", "EXTENDED_ARG"}  # instructions that depend on where lines break
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def is_library(file: str) -> bool:
    """Python's own, an installed package's, or czsl's."""
    return file.startswith(_LIBRARIES)


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@functools.lru_cache(maxsize=10_000)  # so it holds even after the file has changed
def function_text(code: CodeType) -> str:
    """Its source, if the file still compiles to it. Otherwise, as for a notebook's cell, its bytecode."""
    tree, compiled = _parsed(_source(code.co_filename))
    if code in compiled and code.co_name != "<lambda>":
        for node in ast.walk(tree):
            if not isinstance(node, _DEFINITIONS) or node.name != code.co_name:
                continue
            if min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)]) == code.co_firstlineno:
                return ast.unparse(node)
    return "\n".join(map(_bytecode, nested(code)))


def file_text(file: str) -> str:
    return ast.unparse(_parsed(_source(file))[0])


def computed_by(file: str, name: str) -> list[ast.stmt]:
    """The statements at the top of a file that give `name` its value, if a call takes part."""

    def assigns(statement: ast.stmt) -> bool:
        names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
        return any(node.id == name and isinstance(node.ctx, ast.Store) for node in names)

    statements = [
        each for each in _parsed(_source(file))[0].body if not isinstance(each, _DEFINITIONS) and assigns(each)
    ]
    calls = any(isinstance(node, ast.Call) for statement in statements for node in ast.walk(statement))
    return statements if calls else []


def _source(file: str) -> str:
    linecache.checkcache(file)
    return "".join(linecache.getlines(file))


@functools.lru_cache(maxsize=64)
def _parsed(source: str) -> tuple[ast.Module, set[CodeType]]:
    try:
        tree, compiled = ast.parse(source), set(nested(compile(source, "", "exec", dont_inherit=True)))
    except SyntaxError:  # it is in the middle of an edit
        return ast.Module([], []), set()
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
    return tree, compiled


def _bytecode(code: CodeType) -> str:
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _LAYOUT]

    def argument(instruction: dis.Instruction) -> object:
        if instruction.opcode in dis.hasjrel:
            return sum(each.offset < instruction.argval for each in instructions)
        if instruction.opname == "KW_NAMES":
            return code.co_consts[instruction.arg or 0]
        if isinstance(instruction.argval, frozenset):
            return sorted(map(repr, instruction.argval))
        return "code" if isinstance(instruction.argval, CodeType) else instruction.argval

    return repr([code.co_varnames, [(each.opname, argument(each)) for each in instructions]])
