"""Notes which of a change's statements run, in any Python process of a trial. Nothing is traced.

As a changed file is loaded, each gets a statement before it that sets one byte of a file that all processes map.
"""

import _ast
import builtins
import marshal
import mmap
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType

_MARKS = "__gate_ran__"


class Probes:
    def __init__(self, folder: str) -> None:
        """`table` has each file's path, its text, the number of its own mark, and the places of the next ones."""
        with open(f"{folder}/table", "rb") as table, open(f"{folder}/marks", "r+b") as marks:
            self._files = marshal.load(table)
            self._marks = mmap.mmap(marks.fileno(), 0)

    def install(self) -> None:
        vars(builtins)[_MARKS] = self._marks
        get_code = SourceFileLoader.get_code

        def probed(loader: SourceFileLoader, fullname: str) -> "CodeType | None":
            code = self._compile(loader.path) if type(loader) is SourceFileLoader else None
            return code or get_code(loader, fullname)

        SourceFileLoader.get_code = probed  # type: ignore[assignment,method-assign]
        if sys.argv and sys.argv[0].endswith(".py") and (code := self._compile(os.path.abspath(sys.argv[0]))):
            _run_as_script(code)

    def _compile(self, file: str) -> "CodeType | None":
        """A file is known by its name and text, since it may be loaded from a copy or a built package."""
        name = os.path.basename(file)
        named = [each for each in self._files if f"/{each[0]}".endswith(f"/{name}")]
        if not named or not os.path.isfile(file):
            return None
        with open(file, "rb") as stream:
            text = stream.read()
        same = [each for each in named if each[1] == text]
        if not same:
            return None
        _, _, first, places = max(same, key=lambda each: (file.endswith(f"/{each[0]}"), len(each[0])))
        tree = compile(text, file, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
        _insert(tree, {place: number for number, place in enumerate(places, first + 1)})
        self._marks[first] = 1
        code: CodeType = compile(tree, file, "exec", dont_inherit=True)  # type: ignore[call-overload]
        return code


def _insert(node: object, numbers: "dict[tuple[int, int], int]") -> None:
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, [])
        for index, each in reversed(list(enumerate(block))):
            _insert(each, numbers)
            if isinstance(each, _ast.stmt) and (number := numbers.get((each.lineno, each.col_offset))):
                line = f"{chr(10) * (each.lineno - 1)}{_MARKS}[{number}] = 1"
                probe = compile(line, "", "exec", _ast.PyCF_ONLY_AST).body[0]  # type: ignore[attr-defined]
                is_docstring = isinstance(each, _ast.Expr) and isinstance(each.value, _ast.Constant)
                block.insert(index + is_docstring, probe)


def _run_as_script(code: CodeType) -> None:
    """Python reads a script without any loader, and says so only to audit hooks."""

    def hook(event: str, _: object) -> None:
        if event == "cpython.run_file":
            names = vars(sys.modules["__main__"])
            names.update(__file__=code.co_filename, __cached__=None)
            exec(code, names)
            sys.exit()

    hook.__cantrace__ = True  # type: ignore[attr-defined]
    sys.addaudithook(hook)
