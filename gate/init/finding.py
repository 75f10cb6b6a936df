"""Finds the agent in a project's source, and the folder that it runs from."""

import ast
import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from gate.checkout.sources import SCRIPTS, Sources, module_name
from gate.checkout.usage.model_calls import ASKS_A_MODEL, MODEL_ADDRESS
from gate.model.problems import GateError, Problem
from gate.suite.names import suggest

MOST_FILES = 5000

_ELSEWHERE = re.compile(
    r"(^|/)(\.[^/]*|tests?|docs?|dist|build|migrations)/|(^|/)(test_|conftest|gate_)|[._](test|spec|d)\."
)
_MAKES_AN_AGENT = re.compile(r"(\w*Agent\w*|Crew|Team|\w*GroupChat|Swarm|ReAct|create_?\w*([aA]gent|supervisor|swarm))")
_NOT_AN_AGENT = re.compile(r"(Config|Context|State|Tool|Settings|Options|Hooks|Card|Deps|Output|Result)s?$")
_DRIVEN = re.compile(r"^\s*(from|import) (lang(graph|chain)|deepagents|agents|pydantic_ai|google\.adk)\b", re.M)
_IMPORTS_A_MODEL = re.compile(
    r"^\s*(from|import)\b.*(openai|anthropic|genai|llm|lang(chain|graph)|agent|[\"'_]ai\b)", re.M | re.I
)
_CALLS_A_MODEL_BY_HAND = re.compile(rf"{MODEL_ADDRESS.pattern}|(OPENAI|ANTHROPIC|GEMINI)_API_KEY")
_EXPORT = re.compile(
    r"^export\s+(?:(default)\s+)?(?:(?:async\s+)?function\s+(\w+)|(?:const|let)\s+(\w+)[^=\n]*=\s*(.*)|(new\s.*))", re.M
)
_TELLING_WORDS = ("agent", "graph", "crew", "team", "react")
_USUAL_NAMES = ("root_agent", "app", "graph", "agent")
_MANIFESTS = {True: ("pyproject.toml", "requirements.txt", "setup.py"), False: ("package.json",)}

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Candidate:
    file: str
    name: str  # empty for a module of tools
    is_function: bool = False  # of the user's request
    maker: str = ""  # for a class, or a function that returns the agent: the code that calls it
    rank: int = 0  # the lower, the likelier

    @property
    def is_python(self) -> bool:
        return self.file.endswith(".py")

    def __str__(self) -> str:
        return f"{self.file}:{self.name}".removesuffix(":")


def candidates(sources: Sources) -> list[Candidate]:
    """Likeliest first. An agent that another one hands work to comes after that one."""
    found = [each for file in _code(sources) for each in _in_file(sources, file)]
    if not found and "gate_agent.py" in sources.files:
        return [Candidate("gate_agent.py", "run", is_function=True)]
    used = {name for each in found for name in _parts_of(sources, each)}
    declared = set(_declared(sources))

    def order(each: Candidate) -> tuple[object, ...]:
        usual = _USUAL_NAMES.index(each.name) if each.name in _USUAL_NAMES else len(_USUAL_NAMES)
        is_part = each.name in used and each.name != "root_agent"
        return str(each) not in declared, is_part, each.rank, _depth(each.file), usual

    found += [Candidate(*name.partition(":")[::2]) for name in sorted(declared - set(map(str, found)))]
    found.reverse()  # among equals, the one that is defined last
    return sorted(found, key=order)


def uses_a_model(sources: Sources) -> str | None:
    """A file that does."""
    signs = (_IMPORTS_A_MODEL, _CALLS_A_MODEL_BY_HAND)
    return next((file for sign in signs for file in _code(sources) if sign.search(sources.text(file))), None)


def named(sources: Sources, given: str) -> Candidate:
    """What `--from` names."""
    if not re.fullmatch(r"[\w./@-]+(:[\w.]+)?", given):
        raise GateError(Problem(f"--from {given}: that is no module:object", "write it as in `--from app.agent:graph`"))
    place, _, name = given.removeprefix("./").partition(":")
    file = place if place in sources.files else next(iter(sources.files_of(place)), None)
    if file is None:
        cure = suggest(place, sources.module_names, "run this in the project's folder")
        raise GateError(Problem(f"--from {given}: there is no module or file {place}", cure))
    found = candidates(Sources(sources.root, [file])) or _in_file(sources, file)
    inside = [each for each in found if name in ("", each.name) or (each.maker and name.startswith(f"{each.name}."))]
    if not inside and not name and not file.endswith(".py"):
        raise GateError(
            Problem(f"--from {given}: it exports no agent", f"name the export, as in `--from {file}:agent`")
        )
    return inside[0] if inside else Candidate(file, name, is_function=not file.endswith(".py"))


def project_folder(sources: Sources, agent: Candidate) -> str:
    """The nearest folder above the agent that says what to install."""
    folder = agent.file
    while folder:
        folder = posixpath.dirname(folder)
        if any(posixpath.join(folder, name) in sources.files for name in _MANIFESTS[agent.is_python]):
            break
    return folder


def import_name(sources: Sources, file: str) -> tuple[str, str]:
    """The module's name, and the folder that has to be on the path for it."""
    top = posixpath.dirname(file)
    while top and f"{top}/__init__.py" in sources.files:
        top = posixpath.dirname(top)
    first = file.partition("/")[0]
    imports = "\n".join(map(sources.text, sources.imported_with(file)))
    if top and re.search(rf"^\s*(from|import) {re.escape(first)}\b", imports, re.M):
        top = ""
    elif first == "src":
        top = top and first
    elif top == posixpath.dirname(file) and re.fullmatch(r"[\w/]*", top):
        beside = (posixpath.basename(each)[:-3] for each in sources.files if posixpath.dirname(each) == top)
        is_script = any(re.search(rf"^\s*(from|import) {re.escape(name)}\b", imports, re.M) for name in beside)
        top = top if is_script else ""
    return module_name(posixpath.relpath(file, top or ".")), top


def _code(sources: Sources) -> list[str]:
    files = (file for file in sources.files if file.endswith((".py", *SCRIPTS)) and not _ELSEWHERE.search(file))
    return sorted(files, key=_depth)[:MOST_FILES]


def _depth(file: str) -> int:
    return file.count("/")


def _declared(sources: Sources) -> Iterator[str]:
    """The graphs that LangGraph's server is told to serve."""
    for file in (file for file in sources.files if posixpath.basename(file) == "langgraph.json"):
        with suppress(ValueError, LookupError, AttributeError, TypeError):
            for graph in json.loads(sources.text(file))["graphs"].values():
                name = posixpath.normpath(posixpath.join(posixpath.dirname(file), graph))
                if ":" in name and name.partition(":")[0] in sources.files:
                    yield name


def _in_file(sources: Sources, file: str) -> list[Candidate]:
    text = sources.text(file)
    if not (any(map(text.lower().__contains__, _TELLING_WORDS)) or ASKS_A_MODEL.search(text)):
        return []
    return list(_in_python(sources, file) if file.endswith(".py") else _in_script(text, file))


def _in_python(sources: Sources, file: str) -> Iterator[Candidate]:
    body, text = sources.tree(file).body, sources.text(file)
    functions = {node.name: node for node in body if isinstance(node, Function)}
    makers = {name for name, node in functions.items() if _returns_an_agent(node, text)}
    classes = [node for node in body if isinstance(node, ast.ClassDef) and _runs_an_agent(node, text)]
    makers |= {node.name for node in classes}
    objects = {
        target.id
        for node in body
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and _is_agent(node.value, text, makers)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name)
    }
    # gate can hold a conversation with the frameworks that it knows. For another, the team's own call is the best.
    rank = 0 if _DRIVEN.search(text) else 2
    yield from (Candidate(file, name, rank=rank) for name in sorted(objects, key=lambda name: text.find(f"\n{name} ")))
    yield from (Candidate(file, each.name, maker=f"{each.name}()", rank=5) for each in classes if _needs_nothing(each))
    runners = []
    for name, node in functions.items():
        needed = len(node.args.args) - len(node.args.defaults)
        if name in makers:
            call = f"asyncio.run({name}())" if isinstance(node, ast.AsyncFunctionDef) else f"{name}()"
            yield from [] if needed else [Candidate(file, name, maker=call, rank=3)]
        elif needed and not (node.decorator_list or name[0] == "_") and _gives_a_value(node):
            code, inner = ast.unparse(node), _names(node)
            if inner & (objects | makers) or any(_is_agent(each, text, makers) for each in ast.walk(node)):
                runners.append(Candidate(file, name, is_function=True, rank=1))
            elif any(
                ASKS_A_MODEL.search(each)
                for each in (code, *(ast.unparse(functions[n]) for n in inner & functions.keys()))
            ):
                runners.append(Candidate(file, name, is_function=True, rank=4))
    if runners:
        handed_on = _handed_on(sources.tree(file))
        yield from (each for each in runners if each.name not in handed_on)


def _runs_an_agent(node: ast.ClassDef, text: str) -> bool:
    has_own = any(_is_agent(each, text, set()) for each in ast.walk(node))
    return has_own or ASKS_A_MODEL.search(ast.unparse(node)) is not None


def _needs_nothing(node: ast.ClassDef) -> bool:
    makers = (each.args for each in node.body if isinstance(each, Function) and each.name == "__init__")
    return all(len(given.args) - len(given.defaults) <= 1 and None not in given.kw_defaults for given in makers)


def _handed_on(tree: ast.Module) -> set[str]:
    """The names that are used other than by calling them, as a tool's is."""
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and id(node) not in called}


def _is_agent(node: ast.AST | None, text: str, makers: set[str]) -> bool:
    if not isinstance(node, ast.Call):
        return False
    called = node.func.value if isinstance(node.func, ast.Subscript) else node.func
    name = called.attr if isinstance(called, ast.Attribute) else getattr(called, "id", "")
    if isinstance(called, ast.Attribute) and name in ("with_config", "from_tools"):
        return _is_agent(called.value, text, makers) or name == "from_tools"
    is_graph = name == "compile" and "langgraph" in text and not ast.unparse(called).startswith("re.")
    is_app = name == "App" and "google.adk" in text
    return (
        is_graph or is_app or name in makers or bool(_MAKES_AN_AGENT.fullmatch(name) and not _NOT_AN_AGENT.search(name))
    )


def _returns_an_agent(function: Function, text: str) -> bool:
    nodes = list(ast.walk(function))
    made = {ast.unparse(n.targets[0]) for n in nodes if isinstance(n, ast.Assign) and _is_agent(n.value, text, set())}
    returned = (node.value for node in nodes if isinstance(node, ast.Return) and node.value)
    return any(ast.unparse(value) in made or _is_agent(value, text, set()) for value in returned)


def _gives_a_value(function: Function) -> bool:
    return any(isinstance(node, (ast.Return, ast.Yield)) and node.value for node in ast.walk(function))


def _names(node: ast.AST) -> set[str]:
    return {each.id if isinstance(each, ast.Name) else getattr(each, "attr", "") for each in ast.walk(node)}


def _parts_of(sources: Sources, agent: Candidate) -> set[str]:
    """The names from which it is built, such as those of its sub-agents and its tools."""
    if not agent.is_python:
        return set()
    body = sources.tree(agent.file).body
    if agent.is_function:
        own = (node for node in body if isinstance(node, Function) and node.name == agent.name)
        return {name for node in own for name in _names(node) if agent.rank == 4} - {agent.name}
    definitions: dict[str, list[ast.AST]] = {}
    for node in body:
        if isinstance(node, Function):
            definitions.setdefault(node.name, []).append(node)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            definitions.setdefault(ast.unparse(target), []).append(node.value)
        elif isinstance(node, ast.Expr) and ".add_node(" in (code := ast.unparse(node)):
            definitions.setdefault(code.partition(".")[0], []).append(node)
    found = [agent.name]
    for name in found:
        found += {part for node in definitions.get(name, ()) for part in _names(node)}.difference(found)
    return set(found[1:])


def _in_script(text: str, file: str) -> Iterator[Candidate]:
    exports = list(_EXPORT.finditer(text))
    for export, end in zip(exports, [*(each.start() for each in exports[1:]), len(text)], strict=False):
        is_default, function, constant, value, anonymous = export.groups()
        found = Candidate(file, "default" if is_default else function or constant)
        code = text[export.start() : end]
        if re.match(r"(await\s+)?(new\s+\w*Agent\b|create\w*Agent\()", value or anonymous or ""):
            is_part = re.search(rf"\b{found.name}\b", text[end:]) and not is_default
            yield replace(found, rank=2 if is_part else 0)
        elif (function or re.match(r"async\b|\(|function\b", value or "")) and found.name not in ("GET", "POST"):
            runs_one = ASKS_A_MODEL.search(code) or re.search(r"[aA]gent\.(generate|invoke|stream)\(|\brun\(", code)
            yield from [replace(found, is_function=True, rank=1)] if runs_one else []
