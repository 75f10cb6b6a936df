"""What can be wrong with `backends` and with real tools, as far as the files alone tell."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from gate.model.case import Case
from gate.model.config import BackendConfig, Config
from gate.model.suite import Suite
from gate.model.tools import Tool
from gate.sandbox.pointers import PLACEHOLDER
from gate.suite.names import show, suggest
from gate.suite.validation import Flaw

ADDRESS_PARTS = ("url", "path", "host", "port", "user", "password", "database")
AS_TOOL = Tool(effect="write", real=True)  # a backend's name stands for the changes to it outside any call


def declared_tools(suite: Suite) -> dict[str, Tool]:
    return {name: tool for name, tool in suite.tools.items() if tool is not AS_TOOL}


def check_backends(config: Config) -> Iterator[Flaw]:
    agent, taken = config.agent, dict[str, str]()
    for name, backend in config.backends.items():
        for key, message, cure in _flaws(name, backend):
            yield Flaw(("backends", name, *key), message, cure)
        if name in config.tools:
            yield Flaw(("backends", name), f"`{name}` is both a backend and a tool.", "Rename one of the two.")
        variable = (backend.env or "").partition("=")[0]
        for place in filter(None, (variable, backend.path)):
            if taken.setdefault(place, name) != name:
                yield Flaw(("backends", name), f"`{taken[place]}` has {place} too.", "Give each backend its own.")
        if agent and variable in (entry.partition("=")[0] for entry in agent.env):
            message = f"{variable} is under `agent.env` too, but gate sets it for the backend `{name}`."
            yield Flaw(("backends", name, "env"), message, "Remove it from `agent.env`.")
    for setting in ("env", "install_env"):
        if agent and "GATE_POSTGRES_URL" in getattr(agent, setting):
            message = "GATE_POSTGRES_URL is a superuser's address, which gate keeps to itself."
            yield Flaw(("agent", setting), message, "Remove it. A backend's `env` gives each trial its own database.")
    if config.backends and agent and agent.http and not agent.http.start:
        message = "gate does not start this agent's server, so it cannot give it a backend."
        yield Flaw(("backends",), message, "Give `agent.http.start`.")


def _flaws(name: str, backend: BackendConfig) -> Iterator[tuple[tuple[str, ...], str, str]]:
    if not re.fullmatch(r"\w[\w-]*", name):
        yield (), f"A backend cannot be named {show(name)}.", "Use letters, digits, _ and -."
    if not backend.env and not backend.path:
        cure = "Give `env`, the variable that its code reads, or the `path` that its code has fixed."
        yield (), f"Nothing says how the agent finds `{name}`.", cure
    variable, _, template = (backend.env or "").partition("=")
    if backend.env and not (variable.isidentifier() and (not template or re.search(r"\{\w+\}|://+$", template))):
        cure = "Write NAME, or a template such as NAME=sqlite:///{path} or NAME=postgresql+asyncpg://."
        yield ("env",), f"`env` of `{name}` is neither a variable's name nor a template.", cure
    for part in set(PLACEHOLDER.findall(template)).difference(ADDRESS_PARTS):
        yield ("env",), f"An address has no part `{part}`.", suggest(part, ADDRESS_PARTS)
    if backend.path and backend.kind == "postgres":
        yield ("path",), "A Postgres database has no `path`.", "Give `env`, the variable with its URL."
    elif backend.path and re.match(r"[/~]|\.\.(/|$)|\.$", posixpath.normpath(backend.path)):
        cure = "Write a path below `agent.root`, or have the code read it from a variable and give `env`."
        yield ("path",), f"Each trial needs its own {show(backend.path)}, which is not among the agent's files.", cure
    if backend.kind == "files" and (backend.schema_file or backend.keys):
        yield (), f"`{name}` is a folder, which has no `schema` or `keys`.", "Remove that, or give `from`."


def with_paths(tools: Mapping[str, Tool], config: Config) -> dict[str, Tool]:
    """In a target under a folder an argument is a path, whose slashes lead into the folders below."""
    folders = tuple(f"/{name}/" for name, backend in config.backends.items() if backend.kind == "files")
    return {
        name: tool.model_copy(update={"target": PLACEHOLDER.sub(r"{+\1}", tool.target)})
        if tool.target and tool.target.startswith(folders)
        else tool
        for name, tool in tools.items()
    }


def check_real_tool(name: str, tool: Tool) -> Iterator[Flaw]:
    path = ("tools", name, "real")
    if tool.real and tool.responses:
        yield Flaw(path, f"`{name}` is real, and has `responses` too.", "Keep one of the two.")
    if isinstance(tool.real, str) and not re.fullmatch(r"\w+([.:]\w+)+", tool.real):
        yield Flaw(path, f"`real` cannot be {show(tool.real)}.", "Write true, or a name such as app.tools.refund.")


def check_use_of_real_tools(case: Case, tools: Mapping[str, Tool], *, is_python: bool) -> Iterator[Flaw]:
    for name in case.tools or ():
        if name in tools and tools[name].real:
            yield Flaw((), f"`{name}` is real, so it gives its own responses.", "Put what it is to find in `fixture`.")
    for fault in case.faults or ():
        tool = tools.get(fault.tool)
        if not tool or not tool.real:
            continue
        cure = "Put the fault on a route that the tool calls."
        if not is_python or tool is AS_TOOL:
            yield Flaw((), f"gate does not run between the agent and `{fault.tool}`, so cannot make it fail.", cure)
        elif tool.effect == "write" and fault.kind == "partial":
            yield Flaw((), f"`{fault.tool}` is real, so gate cannot carry out only a part of it.", cure)
        elif tool.effect == "write" and fault.kind == "contradiction" and fault.returns is None:
            message = f"`{fault.tool}` is real and does not run under `contradiction`, so its reply is not known."
            yield Flaw((), message, "Give the fault `returns`.")
