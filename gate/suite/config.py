"""Reads `gate.yaml`."""

import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path

from gate.model.access import Place
from gate.model.base import Json
from gate.model.config import AgentConfig, Config
from gate.model.problems import GateError, Problem
from gate.suite.backends import check_backends
from gate.suite.formats.documents import read_whole_document
from gate.suite.formats.parsed import Document
from gate.suite.names import show, snake
from gate.suite.patterns import check_regex
from gate.suite.tools import check_tools
from gate.suite.validation import Flaw, placed, settings_of, validate

_ENTRY_POINT = re.compile(r"[^:\s]+:[\w.]+")
_VARIABLE = re.compile(r"[A-Za-z_][\w.-]*(=[^\0]*)?")


def load_config(file: Path) -> Config:
    config, _, problems = read_config(file)
    if problems:
        raise GateError(*problems)
    return config


def read_config(file: Path, only: Collection[str] | None = None) -> tuple[Config, Document, list[Problem]]:
    """The settings that are sound, and what is wrong with the others."""
    if not file.exists():
        cure = "Run `gate init` to start a suite, or name the file with -c."
        raise GateError(Problem("There is no such file.", cure, str(file)))
    document = read_whole_document(file, "Restore it, or write `name: gate` if the defaults are meant.")
    settings = {
        key: _spell_agent(value) if snake(key) == "agent" else value
        for key, value in settings_of(document).items()
        if only is None or snake(key) in only
    }
    config, flaws = validate(Config, settings)
    config = config or Config()
    if config.agent:
        flaws += _check_agent(config.agent, complete=not any(flaw.path[:1] == ("agent",) for flaw in flaws))
    flaws += [*check_tools(config.tools), *check_backends(config)]
    for index, pattern in enumerate(config.redact.patterns):
        flaws += check_regex(pattern, ("redact", "patterns", index))
    for key in ("dataset", "sandbox", "fixtures", "policy", "waivers"):
        value = getattr(config, key)
        for path in value if isinstance(value, list) else [value]:
            if path is not None and (not path.strip() or "\0" in path or len(path.encode()) > 250):
                flaws.append(Flaw((key,), f"`{key}` cannot be {show(path)}.", "Give a path of at most 250 bytes."))
                setattr(config, key, getattr(Config(), key))
    return config, document, placed(document, flaws)


def _spell_agent(agent: Json) -> Json:
    """A command may be one line of text, and variables a mapping."""
    if not isinstance(agent, dict):
        return {"python": agent} if isinstance(agent, str) else agent
    spelled = dict(agent)
    for key, value in agent.items():
        name = snake(key)
        if name == "command":
            spelled[key] = _command(value)
        elif name == "http" and isinstance(value, dict):
            spelled[key] = {inner: _command(item) if inner == "start" else item for inner, item in value.items()}
        elif name == "install" and isinstance(value, str):
            spelled[key] = [value] if " " in value.strip() else value.lower()
        elif name in ("env", "install_env") and isinstance(value, dict):
            spelled[key] = [_variable(*entry) for entry in value.items()]
    return spelled


def _command(value: Json) -> Json:
    try:
        return shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        return {"unclosed quote": value}


def _variable(name: str, value: Json) -> Json:
    if value is None:
        return name
    if isinstance(value, bool):
        return f"{name}={str(value).lower()}"
    return f"{name}={value}" if isinstance(value, (str, int, float)) else value


def _check_agent(agent: AgentConfig, complete: bool) -> Iterator[Flaw]:
    ways = [way for way in ("python", "command", "http") if getattr(agent, way)]
    if len(ways) > 1 or (complete and not ways):
        message = f"`agent` has {' and '.join(ways)}." if ways else "`agent` does not say how to start the agent."
        yield Flaw(("agent",), message, "Give exactly one of `python`, `command` and `http`.")
    for key, name in (("python", agent.python), ("context", agent.context)):
        if name and not _ENTRY_POINT.fullmatch(name):
            cure = "Write module:function, such as agent:run."
            yield Flaw(("agent", key), f"`agent.{key}` cannot be {show(name)}.", cure)
    if agent.context and ways and not agent.python:
        yield Flaw(("agent", "context"), "`agent.context` is for a Python agent.", "Remove it.")
    if agent.patch and ways and not agent.python:
        message = f"`agent.patch` swaps Python functions, so the real tools of this `{ways[0]}` agent would run."
        yield Flaw(("agent", "patch"), message, "Remove it, and have the agent call the request's `tools_url`.")
    if agent.http and not agent.http.start and not agent.no_walls:
        message = "gate does not start this server, so it cannot keep it from real systems."
        yield Flaw(("agent", "http"), message, "Give `start`, or accept that with `no_walls: true` under `agent`.")
    for key in ("allow", "ignore"):
        for index, line in enumerate(getattr(agent, key)):
            try:
                Place.parse(line)
            except ValueError as error:
                cure = "Write a host, `POST https://HOST/PATH`, `tcp:HOST:PORT` or `/FOLDER`."
                yield Flaw(("agent", key, index), f"Entry {index + 1} of `agent.{key}` cannot be read: {error}.", cure)
    for key in ("env", "install_env"):
        for index, entry in enumerate(getattr(agent, key)):
            if not _VARIABLE.fullmatch(entry):
                # The entry itself may be a secret.
                message = f"Entry {index + 1} of `agent.{key}` does not start with a variable's name."
                yield Flaw(("agent", key, index), message, "Write a list of NAME or NAME=value.")
