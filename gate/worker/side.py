"""One side's sandbox and agent, loaded."""

import importlib.util
import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from gate.sandbox.declarations import Sandbox
from gate.sandbox.encoding import plain
from gate.sandbox.recorded import recorded_tool
from gate.sandbox.state import State
from gate.worker import processes
from gate.worker.address_watch import AddressWatch
from gate.worker.agents import Agent, PythonAgent
from gate.worker.failures import LoadError, describe
from gate.worker.frameworks.registry import adapt_frameworks, framework_notes
from gate.worker.hygiene import open_sockets, release_connections, why_not_forkable
from gate.worker.own_code import ForeignCode, OwnCode, installed_packages
from gate.worker.probing import pass_on_probes
from gate.worker.stragglers import Stragglers
from gate.worker.toolbox import Toolbox

if TYPE_CHECKING:
    from gate.worker.patching.patches import Patches

MOST_FIXTURES_KEPT = 256


class States:
    """Each fixture's state, which is kept for the trials that follow."""

    def __init__(self) -> None:
        self._states: dict[str | None, State] = {}

    def of(self, file: str | None) -> State:
        if file not in self._states:
            if len(self._states) >= MOST_FIXTURES_KEPT:
                self._states.popitem()
            text = b"{}"
            if file:
                with open(file, "rb") as stream:
                    text = stream.read()
            self._states[file] = State(json.loads(text))
        return self._states[file]

    def forget(self, file: str | None) -> None:
        del self._states[file]


def adapt_libraries(spec: Mapping[str, Any]) -> None:
    """Before any is imported."""
    adapt_frameworks()
    if spec["has_real_tools"]:
        from gate.worker import clock

        clock.install()
    if spec["shares_replies"]:
        from gate.worker import draws

        draws.install()


class LoadedSide:
    def __init__(self, spec: Mapping[str, Any], states: States, mount: Callable[[Any], None] | None = None) -> None:
        """The sandbox and the agent are imported at once, while the controller still reads the suite.

        `mount` is told the sandbox's tools in between, since the agent's import may list a remote server's.
        """
        self.spec, self.states = spec, states
        self._variables = dict(os.environ)
        self.agent: Agent | None = None
        self._loaded_from: str | None = None
        self._patches: Patches | None = None
        self._sockets = open_sockets()
        own_code = self._own_code = OwnCode(spec["checkout"], spec["export"])
        pass_on_probes()
        own_code.install()
        sys.path[:0] = spec["import_paths"]
        adapt_libraries(spec)
        self._addresses = AddressWatch(spec["addresses"]) if spec["addresses"] else None
        self.stragglers = Stragglers(spec)
        self.sandbox = _load_sandbox(spec["sandbox"]) if spec["sandbox"] else Sandbox()
        self._sandbox_files = own_code.loaded()
        if mount:
            declared = {name: tool.declared for name, tool in self.sandbox.tools.items()}
            mount({name: tool for name, tool in declared.items() if tool["http"] or tool["mcp"]})
        if spec["agent"] and spec["agent"]["python"]:
            self._load_agent(own_code)
        elif spec["agent"]:
            from gate.worker.external.agents import external_agent

            self.agent = external = external_agent(spec)
            self.stragglers.programs, self.stragglers.last_step = external.programs.work, external.finish
        if strays := own_code.strays():
            raise LoadError(f"{strays[0]} was loaded from the checkout, not from this side's files", foreign=True)

    def declare(self, tools: Mapping[str, dict[str, Any]]) -> None:
        """Adds the tools that are declared without code."""
        self.tools = {**{name: recorded_tool(name, tool) for name, tool in tools.items()}, **self.sandbox.tools}
        if type(self.agent) is PythonAgent and any(tool.real for tool in self.tools.values()):
            from gate.worker import clock
            from gate.worker.patching.patches import Patches

            clock.install()
            self._patches = self._patches or Patches({})
        self._notes = self._patches.connect(self.tools) if self._patches else []
        self.toolbox = Toolbox(self.tools, self._patches, self.sandbox.approval_answer)
        if self.spec["backends"]:
            release_connections()

    def manifest(self) -> dict[str, Any]:
        notes = [*self._notes, *framework_notes()]
        hindrance = why_not_forkable(self._sockets, self.spec["stores"])
        if self.spec["backends"] and type(self.agent) is PythonAgent and processes.reap():
            hindrance = "starts a program"  # which a slot would kill after its first trial
        if self.stragglers.exit_handlers:  # it may remove what the import made, which forks would share
            hindrance = "registers an exit handler"
        if hindrance:
            notes.append(f"Importing the agent {hindrance}, so each of its processes imports it afresh.")
        libraries, keeps_address = None, bool(self._addresses and self._addresses.may_be_kept)
        if hindrance or self.spec["backends"]:
            from gate.worker.libraries import loaded_libraries

            libraries = loaded_libraries(self._own_code.asked_for, self._variables)
        return {
            "tools": self.sandbox.declarations(),
            "declared_at": {
                name: (os.path.relpath(file, self.spec["export"]), line)
                for name, (file, line) in self.sandbox.declared_at.items()
            },
            "words": list(self.sandbox.words),
            "checks": list(self.sandbox.checks),
            "never_checks": self.sandbox.never_checks,
            "teardown": bool(self.sandbox.teardowns),
            "python": sys.version.split()[0],
            "loaded_from": self._loaded_from,
            "own_files": self._own_code.loaded(),
            "sandbox_files": self._sandbox_files,
            "patched": list(self._patches.replaced(self.spec["export"], self.tools)) if self._patches else [],
            "packages": sorted(map(os.path.basename, installed_packages())),
            "forkable": hindrance is None,
            "libraries": libraries,
            "keeps_address": keeps_address,
            "backends": list(self.sandbox.backends),
            "notes": notes,
        }

    def expand(self, word: str, value: Any) -> dict[str, Any]:
        try:
            return {"expands": plain(self.sandbox.words[word](value))}
        except Exception as error:
            return {"error": f"{type(error).__name__}: {error}"}

    def _load_agent(self, own_code: OwnCode) -> None:
        name = self.spec["agent"]["python"]
        self.stragglers.install()
        try:
            if wanted := self.spec["agent"].get("patch"):
                from gate.worker.patching.patches import Patches

                self._patches = Patches(wanted)
            self.agent = agent = PythonAgent(name, self.stragglers, self.spec["agent"].get("context"))
        except LoadError:
            raise
        except BaseException as error:
            raise _load_error(f"the agent {name}", error) from error
        if not agent.file or not (self.spec["copy_of"] or own_code.holds(agent.file)):
            raise LoadError(f"{name} was loaded from {agent.file}, which is not among this side's files", foreign=True)
        self._loaded_from = os.path.relpath(os.path.realpath(agent.file), self.spec["export"])


def _load_sandbox(file: str) -> Sandbox:
    name = os.path.basename(file).removesuffix(".py")
    name = f"_gate_{name}" if name in sys.modules else name
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException as error:
        raise _load_error("the sandbox", error) from error
    found = {id(value): value for value in vars(module).values() if type(value) is Sandbox}
    if len(found) != 1:
        raise LoadError(f"the sandbox file must hold one `sandbox = Sandbox()`, and has {len(found)}")
    return found.popitem()[1]


def _load_error(what: str, error: BaseException) -> LoadError:
    return LoadError(f"{what} does not load: {describe(error)}", foreign=isinstance(error, ForeignCode))
