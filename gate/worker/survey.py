"""What `gate init` runs in the agent's place: it describes the agent, and tries the code that was drafted for it."""

import contextlib
import inspect
import json
import os
import re
import sys
import tempfile
import typing
from collections import deque
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from gate.worker.agents import PythonAgent
from gate.worker.frameworks.context import is_class
from gate.worker.frameworks.reach import is_framework_tool, is_own, named_by, reachable, tools_of
from gate.worker.frameworks.registry import driver_for, framework_of, is_a
from gate.worker.patching.approval_steps import asks_for_approval
from gate.worker.patching.signatures import model_schema, model_signature
from gate.worker.patching.targets import PatchError, functions_of, look_up

ANSWER = "This is the answer of a stand-in model."

_METHODS = ("run_sync", "run", "invoke", "kickoff", "get_response", "chat", "ask", "answer", "respond", "__call__")
_REQUEST = re.compile(r"request|message|msg|question|prompt|query|input|text|task")
_EMPTY = {str: '"example"', int: "1", float: "1.0", bool: "False", list: "[]", dict: "{}", set: "set()"}


class Survey:
    def __init__(self, name: str) -> None:
        self._name, self._agent = name, look_up(name)
        self._is_driven = False
        with contextlib.suppress(TypeError):  # such as a graph that takes no messages, which is called like any object
            self._is_driven = driver_for(self._agent) is not None

    def run(self, request: str, trial: Any) -> Any:
        job = json.loads(request)
        if "tool" in job:
            return self._call(job["tool"], job["args"])
        if "request" not in job:
            return self._describe()
        sys.path.insert(0, folder := tempfile.mkdtemp())
        for module, text in job["modules"].items():
            sys.modules.pop(module, None)
            with open(os.path.join(folder, f"{module}.py"), "w", encoding="utf-8") as file:
                file.write(text)
        loop: Any = SimpleNamespace(loop=None)
        return PythonAgent(job["python"], loop, job["context"])(job["request"], trial)

    def _tools(self) -> dict[str, Any]:
        if not inspect.ismodule(self._agent):
            return tools_of(self._agent)
        public = [value for name, value in vars(self._agent).items() if name[0] != "_"]
        return tools_of([each for each in public if not is_own(each) or each.__module__ == self._agent.__name__])

    def _call(self, name: str, args: dict[str, Any]) -> Any:
        tool = self._tools()[name]
        result = (tool if callable(tool) and not is_framework_tool(tool) else functions_of(tool)[0])(**args)
        return result if inspect.isawaitable(result) else None

    def _describe(self) -> dict[str, Any]:
        agent, framework = self._agent, framework_of(self._agent)
        kind = framework.context_class(agent) if framework and self._is_driven else None
        reached = [each for _, each in reachable(agent) if is_own(each)]
        functions = {each.__name__: _own_name(each) for each in (*dict.fromkeys(_beside(reached)), *reached)}
        tools = {name: self._tool(name, tool) for name, tool in self._tools().items()}
        return {
            "runs": self._is_driven or _takes_a_request(agent),
            "calls": list(_ways_to_call(agent)),
            "context": _construction(kind) if is_class(kind) else None,
            "tools": {name: tool for name, tool in tools.items() if tool},
            "functions": {name: path for name, path in functions.items() if path},
            "agents": list(dict.fromkeys(_other_agents(agent))),
        }

    def _tool(self, name: str, tool: Any) -> dict[str, Any] | None:
        """None for one that only hands the request to another agent."""
        if getattr(tool, "_is_agent_tool", False):
            return None
        try:
            function = functions_of(tool)[0]
        except PatchError:
            return {"real": True}
        flags = ("needs_approval", "requires_approval", "_require_confirmation", "requires_confirmation")
        source = ""
        with contextlib.suppress(OSError):
            source = inspect.getsource(function)
        held = f"{self._name.replace(':', '.')}.{name}"
        return {
            "real": is_framework_tool(tool) or _own_name(function) or held,
            "description": str(getattr(tool, "description", None) or inspect.getdoc(function) or ""),
            "parameters": model_schema(model_signature(function)),
            "asks": any(getattr(tool, flag, False) for flag in flags) or asks_for_approval(function),
            "source": source if is_own(function) else "",
        }


def _other_agents(agent: Any) -> Iterator[str]:
    """What a model may have to call each, to hand it some work."""
    for _, each in reachable(agent):
        if each is not agent and type(each).__name__.endswith(("Agent", "Team")):
            names = (inspect.getattr_static(each, key, None) for key in ("id", "name", "role"))
            if name := next((name for name in names if isinstance(name, str)), None):
                yield from (name, name.lower().replace(" ", "-"))


def _beside(functions: list[Any]) -> Iterator[Any]:
    """The team's functions in these ones' modules and in those that they name, which `getattr` may pick by name."""
    for function in functions:
        modules = (each for each in named_by(function).values() if inspect.ismodule(each))
        for scope in (function.__globals__, *map(vars, modules)):
            yield from filter(is_own, list(scope.values()))


def _own_name(function: Any) -> str | None:
    name = f"{function.__module__}.{function.__qualname__}"
    try:
        return name if function in functions_of(look_up(name)) else None
    except PatchError:
        return None


def _required(function: Any) -> list[inspect.Parameter]:
    return [each for each in _parameters(function) if each.default is each.empty]


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _takes_a_request(agent: Any) -> bool:
    names = [each.name for each in _required(agent)] if inspect.isroutine(agent) else []
    return bool(names) and names[0] != "messages" and names[1:] in ([], ["trial"])


def _ways_to_call(agent: Any) -> Iterator[tuple[str, bool]]:
    """What may follow the agent's name to hand it a request, likeliest first, and whether that is awaited."""
    if is_a(agent, "langgraph.pregel:Pregel"):
        fields = agent.get_input_jsonschema().get("properties", {})
        field = next(filter(_REQUEST.search, fields), next(iter(fields), "input"))
        yield f'.ainvoke({{"{field}": request}}, {{"configurable": {{"thread_id": trial.id}}}})', True
        return
    for name in ["__call__"] if inspect.isroutine(agent) else dict.fromkeys([*_METHODS, *_own_entries(agent)]):
        method = agent if inspect.isroutine(agent) else getattr(agent, name, None)
        if callable(method) and not inspect.isclass(agent):
            for arguments in _arguments(method, agent):
                call = f"{f'.{name}'.removesuffix('.__call__')}({arguments})"
                # A plain method may return a future, and need a running loop to make it.
                yield from ((call, awaits) for awaits in (False, True)[inspect.iscoroutinefunction(method) :])


def _own_entries(agent: Any) -> Iterator[str]:
    """The public methods of the team's own class that take a request."""
    for name, method in vars(type(agent)).items():
        if name[0] != "_" and is_own(method) and any(_REQUEST.search(each.name) for each in _required(method)[1:2]):
            yield name


def _arguments(method: Any, agent: Any) -> Iterator[str]:
    parameters = _parameters(method)
    ordered = [*_required(method), *parameters]
    first = next((each for each in ordered if _REQUEST.search(each.name)), next(iter(ordered), None))
    if first is None:
        yield from ("request", "question=request")
        return
    known = {"history": "trial.history", "reset": "False"}
    others = [
        f"{each.name}={known.get(each.name) or _other_argument(each)}"
        for each in parameters
        if each.name != first.name and (each.default is each.empty or each.name in known)
    ]
    label = "" if first.name == parameters[0].name and first.kind is not first.KEYWORD_ONLY else f"{first.name}="
    messages = '[*trial.history, {"role": "user", "content": request}]'
    values = [messages, "request"] if first.name == "messages" else ["request"]
    if first.name == "inputs":  # they fill the blanks in its tasks
        texts = (str(inspect.getattr_static(each, "description", "")) for _, each in reachable(agent))
        blanks = dict.fromkeys(blank for text in texts for blank in re.findall(r"\{(\w+)\}", text)) or ["request"]
        values.insert(0, "{" + ", ".join(f'"{blank}": request' for blank in blanks) + "}")
    yield from (", ".join([label + value, *others]) for value in values)


def _other_argument(parameter: inspect.Parameter) -> str:
    if re.search("session|thread|conversation", parameter.name):
        return "trial.id"
    return f'trial.context.get("{parameter.name}", {_EMPTY.get(parameter.annotation, _EMPTY[str])})'


def _construction(kind: Any) -> dict[str, Any]:
    """The class, and code that makes up a value for each field that it needs."""
    imports: dict[str, str] = {}
    return {"class": _named(kind, imports), "fields": _fields(kind, imports, 0), "imports": imports}


def _fields(kind: Any, imports: dict[str, str], depth: int) -> dict[str, str]:
    hints = {}
    with contextlib.suppress(Exception):
        hints = typing.get_type_hints(kind) or typing.get_type_hints(kind.__init__)
    needed = {name: None for name in hints if name in getattr(kind, "__required_keys__", ())}
    needed |= {each.name: each.annotation for each in _required(kind)}
    return {name: _made_up(hints.get(name, hint), imports, depth) for name, hint in needed.items()}


def _made_up(hint: Any, imports: dict[str, str], depth: int) -> str:
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind is typing.Literal:
        return repr(parts[0])
    if kind in _EMPTY:
        return _EMPTY[kind]
    if type(None) in parts or not is_class(kind) or kind is inspect.Parameter.empty or depth > 2:
        return "None"
    if kind.__module__ == "sqlite3":
        return f'{_named(kind, imports)}(":memory:")'
    fields = _fields(kind, imports, depth + 1)
    return f"{_named(kind, imports)}({', '.join(f'{name}={value}' for name, value in fields.items())})"


def _named(kind: type, imports: dict[str, str]) -> str:
    imports[kind.__name__] = f"from {kind.__module__} import {kind.__name__}"
    return kind.__name__


def path_to_answer(result: Any) -> str:
    """The code that takes the model's last words from what a framework returns."""
    queue = deque([("result", result)])
    for _ in range(2000):
        if not queue:
            break
        path, value = queue.popleft()
        if isinstance(value, str):
            if value.strip() == ANSWER:
                return path
        elif isinstance(value, dict):
            queue += ((f"{path}[{json.dumps(key)}]", item) for key, item in value.items() if isinstance(key, str))
        elif isinstance(value, (list, tuple)):
            queue += [(f"{path}[-1]", value[-1])] if value else []
        elif any("__str__" in vars(base) for base in type(value).__mro__[:-1]) and str(value).strip() == ANSWER:
            return f"str({path})"
        else:
            queue += ((f"{path}.{key}", item) for key, item in getattr(value, "__dict__", {}).items() if key[0] != "_")
    return "result"
