"""Runs a flow's Python for tole: one JSON request per line, and one JSON reply to each.

The first line holds the modules. They are imported from memory, so that a run keeps the code
that it began with.
"""

import sys

# `-c` puts the working folder first, where a stray `json.py` would stand in for the real one.
sys.path[:] = [folder for folder in sys.path if folder]

import json
import os
from importlib import import_module
from importlib.machinery import ModuleSpec

# Importing `typing` takes as long as all the rest of a short run.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Modules:
    """Finds and loads the packages of a flow."""

    def __init__(self, folder: str, sources: "dict[str, str]") -> None:
        self.folder = folder
        self.sources = sources

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        stem = name.replace(".", "/")
        is_package = any(path.startswith(stem + "/") for path in self.sources)
        path = stem + ("/__init__.py" if is_package else ".py")
        if not is_package and path not in self.sources:
            return None
        loader: Any = self
        origin = os.path.join(self.folder, path)
        spec = ModuleSpec(name, loader, origin=origin, loader_state=path, is_package=is_package)
        spec.has_location = True
        return spec

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "Any") -> None:
        path = module.__spec__.loader_state
        exec(compile(self.sources.get(path, ""), path, "exec"), module.__dict__)  # noqa: S102


class Worker:
    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self.loop: Any = None
        self.plain = import_module("tole_plain").plain

    def call(self, path: str, name: str, arguments: "dict[str, Any]") -> object:
        module = import_module(path[: -len(".py")].replace("/", "."))
        target = getattr(module, name)
        if path.startswith("signatures/"):
            result = target().forward(getattr(module, name + "Input")(**arguments))
        else:
            result = target(**arguments)
        if hasattr(result, "__await__"):
            if self.loop is None:
                self.loop = import_module("asyncio").new_event_loop()
            result = self.loop.run_until_complete(result)
        return result

    def inspect(self) -> object:
        """What each module defines, read without running it."""
        return {path: outline(source) for path, source in self.modules.sources.items()}

    def describe(self, error: BaseException) -> "dict[str, object]":
        place = ""
        frame = error.__traceback__
        while frame:
            path = frame.tb_frame.f_code.co_filename
            if path in self.modules.sources:
                place = f" ({path}:{frame.tb_lineno})"
            frame = frame.tb_next
        classes = [kind.__name__ for kind in type(error).__mro__]
        for holder in (error, getattr(error, "response", None)):
            status = getattr(holder, "status_code", None) or getattr(holder, "status", None)
            if isinstance(status, int):
                classes.append("5xx" if status >= 500 else str(status))
        text = str(error)[: 1 << 20].encode("utf-8", "replace").decode()
        return {"message": f"{classes[0]}: {text}{place}", "classes": classes}

    def answer(self, request: "dict[str, Any]") -> bytes:
        try:
            result = self.call(**request) if request else self.inspect()
        except BaseException as error:  # noqa: BLE001
            return json.dumps({"raised": self.describe(error)}).encode()
        try:
            reply = json.dumps(
                {"returned": self.plain(result)}, allow_nan=False, ensure_ascii=False
            )
            return reply.encode()
        except Exception as error:  # noqa: BLE001
            return json.dumps({"unwritable": str(error)}).encode()


def outline(source: str) -> "dict[str, object]":
    import ast

    def does_nothing(step: ast.stmt) -> bool:
        if isinstance(step, ast.Raise):
            return "NotImplementedError" in ast.dump(step)
        is_constant = isinstance(step, ast.Expr) and isinstance(step.value, ast.Constant)
        return is_constant or isinstance(step, ast.Pass)

    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        return {"error": str(error).replace("<unknown>, ", "")}
    functions: dict[str, object] = {}
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            names.append(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.append(node.id)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            names.append(node.name)
    for node in tree.body:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            args = node.args
            required = args.args[: max(0, len(args.args) - len(args.defaults))]
            required += [arg for at, arg in enumerate(args.kwonlyargs) if not args.kw_defaults[at]]
            ends_unwritten = isinstance(node.body[-1], ast.Raise) and does_nothing(node.body[-1])
            functions[node.name] = {
                "takes": [arg.arg for arg in args.args + args.kwonlyargs],
                "needs": [] if node.decorator_list else [arg.arg for arg in required],
                "takes_any": bool(args.kwarg or node.decorator_list),
                "is_stub": ends_unwritten or all(map(does_nothing, node.body)),
                "raises": ends_unwritten,
                "returns": any(isinstance(inner, ast.Return) for inner in ast.walk(node)),
            }
        elif isinstance(node, ast.Assign):
            # What a name is bound to anew may take anything.
            for target in node.targets:
                functions.pop(getattr(target, "id", ""), None)
    if "__getattr__" in functions:
        names.append("*")
    return {"functions": functions, "names": names}


def main() -> None:
    # The conversation moves to descriptors of its own, out of reach of `print`, `input` and children.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    start = json.loads(requests.readline())
    modules: Any = Modules(start["folder"], start["modules"])
    support: Any = Modules("", {"tole_plain.py": start["plain"]})
    sys.meta_path[:0] = [modules, support]
    worker = Worker(modules)
    replies.write(b'"ready"\n')
    replies.flush()
    for line in requests:
        reply = worker.answer(json.loads(line))
        sys.stderr.flush()
        replies.write(reply + b"\n")
        replies.flush()


main()
