"""A Python file as its named parts, each without comments, docstrings or layout."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

Function = ast.FunctionDef | ast.AsyncFunctionDef
TOP = "<module>"  # the statements that define no name


def parse(file: Path | bytes) -> ast.Module | None:
    """None if it is absent, or not Python that this interpreter reads."""
    try:
        tree = ast.parse(file if isinstance(file, bytes) else file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            node.kind = None
        if isinstance(body := getattr(node, "body", None), list):
            empty = [] if isinstance(node, ast.Module) else [ast.copy_location(ast.Pass(), each) for each in body[:1]]
            body[:] = [each for each in body if not _is_docstring(each)] or empty
    return tree


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@dataclass
class Definitions:
    parts: dict[str, list[ast.AST]] = field(default_factory=dict)  # a method is `Class.name`
    imports: dict[str, tuple[int, str]] = field(default_factory=dict)  # a name to its leading dots and dotted source
    starred: list[tuple[int, str]] = field(default_factory=list)
    classes: dict[str, ast.ClassDef] = field(default_factory=dict)
    main: list[ast.stmt] = field(default_factory=list)  # what runs only in a script

    @classmethod
    def of(cls, tree: ast.Module) -> "Definitions":
        found = cls()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    first = alias.name.partition(".")[0]
                    found.imports[alias.asname or first] = 0, alias.name if alias.asname else first
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    if alias.name == "*":
                        found.starred.append((node.level, node.module or ""))
                    else:
                        source = ".".join(filter(None, (node.module, alias.name)))
                        found.imports[alias.asname or alias.name] = node.level, source
        found._add_block(tree.body)
        return found

    def _add_block(self, block: list[ast.stmt]) -> None:
        for node in block:
            if isinstance(node, ast.ClassDef):
                self._add_class(node)
            elif isinstance(node, Function):
                self._add(node.name, node)
            elif isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
                self.main += node.body
            elif not isinstance(node, ast.Import | ast.ImportFrom):
                for name in list(self._set_by(node)) or [TOP]:
                    self._add(name, node)

    def _add_class(self, node: ast.ClassDef) -> None:
        self.classes[node.name] = node
        self._add(node.name, *node.bases, *node.keywords, *node.decorator_list)
        for member in node.body:
            if isinstance(member, Function) and not member.name.startswith("__"):
                self._add(f"{node.name}.{member.name}", member)
            elif isinstance(member, ast.Assign) and isinstance(target := member.targets[0], ast.Name):
                self._add(node.name if target.id.startswith("__") else f"{node.name}.{target.id}", member)
            else:
                self._add(node.name, member)

    def _set_by(self, node: ast.AST) -> Iterator[str]:
        """`session.mount(...)` and `HEADERS[key] = value` are part of what they change."""
        if isinstance(node, Function | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Expr) or isinstance(getattr(node, "ctx", None), ast.Store):
            changed = (each.id for each in ast.walk(node) if isinstance(each, ast.Name) and _begins(node, each))
            yield from (name for name in changed if name in self.parts and not _is_function(self.parts[name]))
            if isinstance(node, ast.Tuple | ast.List):
                yield from (name for each in node.elts for name in self._set_by(each))
        else:
            yield from (name for each in ast.iter_child_nodes(node) for name in self._set_by(each))

    def _add(self, name: str, *nodes: ast.AST) -> None:
        self.parts.setdefault(name, []).extend(nodes)


def _begins(whole: ast.AST, name: ast.Name) -> bool:
    return (name.lineno, name.col_offset) == (getattr(whole, "lineno", 0), getattr(whole, "col_offset", 0))


def _is_function(nodes: list[ast.AST]) -> bool:
    return any(isinstance(node, Function) for node in nodes)
