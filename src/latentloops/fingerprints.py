"""A hash of settings together with the code that they would run.

It follows live objects, from classes to their methods to whatever those refer to, and stops at
other installed packages. So a patched method changes it, and a comment or a moved function does
not.
"""

import ast
import dis
import hashlib
import inspect
import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

from latentloops.settings import Storable, is_installed

PACKAGE = Path(__file__).parent
# Python writes most of these itself, and differently in each version. None decides a result.
_BOOKKEEPING = {
    "__repr__", "__str__", "__eq__", "__hash__", "__setattr__", "__delattr__", "__replace__",
    "__new__", "__getnewargs__", "__init_subclass__", "__annotate__", "__annotate_func__",
}  # fmt: skip
_PLACES = {"__file__", "__path__"}  # a moved package is the same code
_UNREAD = ("annotation", "returns", "is_lazy")  # imports have the last only from Python 3.15
_PROTOCOL = 5  # pickle's default depends on the version of Python
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")


def fingerprint(*things: Any) -> str:
    walk = _Walk()
    settings = walk.describe(things)
    # The list grows as each function or class leads to others.
    return _digest([settings, sorted(walk.define(code) for code in walk.code)])


class _Walk:
    """`describe` gives a short text for a value, and adds each function or class to `code`."""

    def __init__(self) -> None:
        self.code: list[Any] = []
        self.seen: dict[int, tuple[Any, str]] = {}  # the value too, so that its id stays its own
        self.packages = {"latentloops"}  # followed even where they are installed

    def describe(self, value: Any) -> str:
        if value is PACKAGE:  # reached by code that takes fingerprints itself
            return "this package"
        if value is None or isinstance(value, bool | str):
            return repr(value)
        if isinstance(value, np.generic):
            return self.describe(value.item())
        if isinstance(value, int | float):
            return repr(int(value) if value % 1 == 0 else float(value))
        if id(value) in self.seen:
            return self.seen[id(value)][1]
        if self._is_code(value):
            self.code.append(value)
            text = (
                value.__qualname__
                if isinstance(value, type)
                else _read(value.__code__, value.__code__.co_filename)[0]
            )
        else:
            self.seen[id(value)] = value, "itself"  # for data that holds itself
            text = _digest(self._parts(value))
        self.seen[id(value)] = value, text
        return text

    def define(self, code: Any) -> str:
        """A hash of a class's members, or of a function and what it refers to."""
        found = _members(code) if isinstance(code, type) else dict(self._references(code))
        return _digest([self.describe(code), [(n, self.describe(found[n])) for n in sorted(found)]])

    def _is_code(self, value: Any) -> bool:
        """Is it a function or a class that should be followed?"""
        if isinstance(value, FunctionType):
            return self._follows(value.__globals__.get("__name__", "__main__"))
        if isinstance(value, type) and issubclass(value, Storable):
            self.packages.add(value.__module__.partition(".")[0])
        return isinstance(value, type) and self._follows(value.__module__)

    def _follows(self, module: str) -> bool:
        return module.partition(".")[0] in self.packages or not is_installed(module)

    def _parts(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            entries = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
            return str(value.dtype), tuple(value.shape), hashlib.sha256(entries.data).hexdigest()
        if isinstance(value, Mapping | tuple | list | range | set | frozenset):
            items = map(self.describe, value.items() if isinstance(value, Mapping) else value)
            return sorted(items) if isinstance(value, set | frozenset) else list(items)
        if inner := _wrapped(value):
            return self.describe(inner)
        if self._is_code(type(value)) or isinstance(value, torch.nn.Module):
            return self.describe((type(value), _state(value)))
        if not (callable(value) or isinstance(value, ModuleType)):
            with suppress(Exception):  # an array, a table, a path; but not a lock or an open file
                return hashlib.sha256(pickle.dumps(value, _PROTOCOL)).hexdigest()
        return getattr(value, "__name__", type(value).__name__)

    def _references(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        _, names, attributes = _read(function.__code__, function.__code__.co_filename)
        yield "defaults", (function.__defaults__, function.__kwdefaults__)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # not assigned yet
                if name in names or name == "__class__":
                    yield name, cell.cell_contents
        outer = names & function.__globals__.keys() - _PLACES
        found = [(name, function.__globals__[name]) for name in outer]
        for name, item in found:  # it grows, as a module may hold modules
            yield name, item
            if (
                isinstance(item, ModuleType)
                and self._follows(item.__name__)
                and name.count(".") < 4
            ):
                found += [(f"{name}.{a}", vars(item)[a]) for a in attributes & vars(item).keys()]


def _wrapped(value: Any) -> Any:
    """What a decorator, a descriptor or a partial call stands for."""
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, property | cached_property):
        return value.fget if isinstance(value, property) else value.func
    if isinstance(value, classmethod) or (callable(value) and not isinstance(value, type)):
        inner = getattr(value, "__wrapped__", None)
        return inner if inner and not is_installed(inner.__module__ or "builtins") else None
    return None


def _members(cls: type) -> dict[str, Any]:
    made = {*_BOOKKEEPING, *getattr(cls, "_fields", ()), "_abc_impl"}
    made |= {"__init__"} if "__dataclass_fields__" in vars(cls) else set()
    found = {n: m for n, m in vars(cls).items() if inspect.isfunction(m) or n[:2] != "__"}
    return {"bases": cls.__bases__} | {n: m for n, m in found.items() if n not in made}


def _state(value: Any) -> Any:
    """An object's attributes, less those that it only remembers, and any data that it reads."""
    kind, found = type(value), getattr(value, "__dict__", {})
    kept = {n: v for n, v in found.items() if not isinstance(getattr(kind, n, 0), cached_property)}
    slots = [getattr(value, name, None) for name in getattr(kind, "__slots__", ())]
    return sorted(kept.items()), slots, value.contents() if isinstance(value, Storable) else None


@cache
def _read(code: CodeType, file: str) -> tuple[str, frozenset[str], frozenset[str]]:
    """A hash of what the code says, the outer names that it uses, and the attributes.

    The book's runs must match on every version of Python, so the library is read from its source,
    once that is seen to compile to what is running. Other code is read from its bytecode.
    """
    if Path(file).is_relative_to(PACKAGE):
        for compiled, nodes in _functions(file).get(code.co_name, []):
            if compiled == code or _instructions(compiled) == _instructions(code):
                names: dict[Any, set[str]] = defaultdict(set)
                text = _digest(_syntax(nodes, names))
                return text, frozenset(names[ast.Load] - names[ast.Store]), frozenset(names["."])
    pairs = [pair for inner in _nested(code) for pair in pairwise(dis.get_instructions(inner))]
    # A list that is only appended to is a log, which decides nothing.
    used = {one.argval for one, then in pairs if one.opname in _LOADS and then.argval != "append"}
    attributes = frozenset(name for inner in _nested(code) for name in inner.co_names)
    return _digest(_instructions(code)), frozenset(used), attributes


def _instructions(value: Any) -> Any:
    if not isinstance(value, CodeType):
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
    found = [one for one in dis.get_instructions(value) if one.opname != "NOP"]
    return value.co_varnames, [(one.opname, _instructions(one.argval)) for one in found]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _functions(file: str) -> dict[str, list[tuple[CodeType, list[ast.AST]]]]:
    with suppress(OSError, SyntaxError):  # it was moved, or is half edited
        return _parsed(Path(file).read_text(encoding="utf-8"))
    return {}


@cache
def _parsed(source: str) -> dict[str, list[tuple[CodeType, list[ast.AST]]]]:
    """By name, each function's bytecode and the syntax of the functions that start on its line."""
    tree, starts, found = ast.parse(source), defaultdict(list), defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            starts[[*getattr(node, "decorator_list", []), node][0].lineno].append(node)
    for code in _nested(compile(tree, "", "exec", dont_inherit=True)):
        found[code.co_name].append((code, starts[code.co_firstlineno]))
    return found  # type: ignore[return-value]


def _syntax(node: Any, names: dict[Any, set[str]]) -> Any:
    """The tree without docstrings, annotations and error messages. `names` collects its names."""
    if isinstance(node, list):
        return [tree for item in node if (tree := _syntax(item, names)) is not None]
    match node:
        case ast.Expr(ast.Constant()) | ast.Constant(""):
            return None
        case ast.Raise():
            return "raise"
        case ast.Name(name, context):
            names[type(context)].add(name)
        case ast.arg(name):
            names[ast.Store].add(name)
        case ast.Attribute(_, name):
            names["."].add(name)
    if not isinstance(node, ast.AST):
        return node
    fields = [(n, v) for n, v in ast.iter_fields(node) if n not in _UNREAD]
    return type(node).__name__, [(n, _syntax(v, names)) for n, v in fields if v not in (None, [])]


def _digest(data: Any) -> str:
    return hashlib.sha256(ascii(data).encode()).hexdigest()[:24]
