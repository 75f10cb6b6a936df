"""Drafts a suite for an agent that exists."""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

import yaml

from gate.checkout.environment.python import is_python_project, source_folders
from gate.checkout.project import Project
from gate.checkout.sources import Sources
from gate.init import glue
from gate.init.finding import Candidate, import_name, project_folder
from gate.init.glue import AGENT, CONTEXT, SANDBOX, SCRIPT
from gate.init.settings import MADE_UP, Settings, entries
from gate.init.stage import PROBE, Stage, staged
from gate.init.tools import Explorer, Tool, declarations, routes
from gate.init.world import GREETING, Scene, World
from gate.masking.redact import Redactor
from gate.model.access import WEB_PORTS, line_for
from gate.model.base import BUNDLED, Json
from gate.model.problems import GateError, Problem
from gate.model.text import counted, error_line, listed
from gate.pipeline.interrupts import Interrupts
from gate.providers.api import Fields

MOST_CALLS_TRIED = 8

_APPROVAL_STEP = re.compile(
    r"(?i)\b(interrupt_?before|interrupt(?=\()|(needs|requires?|tool)_?(approval|confirmation))"
)
_MISSING_KEY = re.compile(r"\b[A-Z][A-Z0-9_]*_(?:KEY|TOKEN|SECRET)\b")


class Draft:
    """`files` go into the suite's folder. Where `obstacle` says why, they are only the code that has to be mended."""

    def __init__(self, project: Project, everything: Sources, agent: Candidate) -> None:
        self._project, self._folder = project, (project.root / project.config_path).parent
        top = project_folder(everything, agent)
        inside = [file.removeprefix(f"{top}/") for file in everything.files if not top or file.startswith(f"{top}/")]
        self._sources = sources = Sources(everything.root / top, inside)
        self._agent = agent = replace(agent, file=posixpath.relpath(agent.file, top or "."))
        self._suite = os.path.relpath(self._folder, sources.root)
        own = [posixpath.normpath(f"{self._suite}/{name}") for name in (f"{AGENT}.py", f"{CONTEXT}.py", SCRIPT)]
        read = dict.fromkeys(each for file in (agent.file, *own) for each in sources.imported_with(file))
        self._settings = Settings(sources, list(read), self._suite)
        self.files: dict[str, str] = dict(self._settings.written)
        self.obstacle = ""
        self.found: list[str] = []
        self.gaps: list[str] = []
        self._start: Fields = {}
        self._tools: dict[str, tuple[Fields, str]] = {}
        self._routes: dict[str, Fields] = {}
        self._plan_start()

    def make(self, *, with_trials: bool) -> None:
        if with_trials:
            self._rehearse()
        else:
            self.gaps.append(
                "No trial ran, so no tool is declared. List them under `tools`, as docs/real-tools.md shows."
            )
        if self.obstacle:
            self.files = {name: text for name, text in self.files.items() if name.endswith((".py", ".mjs"))}
            return
        self.files["gate.yaml"] = "\n".join(self._config_lines()) + "\n"
        self.files["cases.yaml"] = (BUNDLED / "templates/init/drafted/cases.yaml").read_text(encoding="utf-8")

    def _plan_start(self) -> None:
        """A file that the user has mended since an earlier `gate init` is taken as it is."""
        agent, sources, env = self._agent, self._sources, self._settings.env
        if not agent.is_python:
            is_typed = any(file.endswith(("ts", "tsx")) for file in self._settings.files)
            loader = ["--import", "tsx"] if is_typed and '"tsx"' in sources.text("package.json") else []
            self._start = {"command": ["node", *loader, posixpath.normpath(f"{self._suite}/{SCRIPT}")]}
            self._offer(SCRIPT, glue.script_agent(sources, agent, self._suite))
            return
        self._module, top = import_name(sources, agent.file)
        if top and not (is_python_project(sources.root) and sources.root / top in source_folders(sources.root)):
            env["PYTHONPATH"] = top
        if re.search(r"^from agents\b", self._settings.code, re.M):
            env["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
        self._resume = glue.resuming(agent, self._settings.code)
        if not self._resume and (answer := glue.approval_answer(self._settings.code)):
            self._offer(SANDBOX, answer)
        self._name = f"{self._module}:{agent.name}".removesuffix(":")
        if self._has(f"{AGENT}.py"):
            makes_only = not re.search(r"^(async )?def run\b|^run =", sources.text(f"{self._suite}/{AGENT}.py"), re.M)
            self._name = f"{AGENT}:{'made' if makes_only else 'run'}"
        elif agent.maker:
            self._name, self.files[f"{AGENT}.py"] = f"{AGENT}:made", glue.python_agent(agent, self._module)
        self._start = {"python": self._name, **({"context": f"{CONTEXT}:make"} if self._has(f"{CONTEXT}.py") else {})}

    def _has(self, name: str) -> bool:
        return (self._folder / name).is_file()

    def _offer(self, name: str, text: str) -> None:
        if not self._has(name):
            self.files[name] = text

    def _config(self, start: Fields, env: list[str]) -> Fields:
        root = os.path.relpath(self._sources.root, self._folder)
        agent = {**start, **({} if root == "." else {"root": root}), **({"env": env} if env else {})}
        sandbox = {"sandbox": SANDBOX} if SANDBOX in self.files or self._has(SANDBOX) else {}
        return {"agent": agent, "backends": self._settings.backends, **sandbox}

    def _rehearse(self) -> None:
        start, probe = self._start, {}
        if self._agent.is_python:
            start = {"python": f"{PROBE}:run"}
            probe = {f"{PROBE}.py": f"from gate.worker.survey import Survey\n\nrun = Survey({self._name!r}).run\n"}
        while True:
            config = self._config({**start, "allow": self._settings.local_services}, self._settings.for_first_trials())
            try:
                with Interrupts() as interrupts, staged(self._project, config, self.files | probe, World()) as stage:
                    interrupts.run(self._learn(stage))
            except GateError as error:
                if not self._adds_keys(str(error)):
                    raise self._cannot_load(error) from None
            else:
                if not self._adds_keys(self.obstacle):
                    return
                self.obstacle = ""

    def _adds_keys(self, error: str) -> bool:
        """A library says which key it lacks."""
        given = " ".join(self._settings.for_first_trials())
        missing = [
            name
            for name in _MISSING_KEY.findall(error)
            if name not in given and name not in str(self._settings.backends)
        ]
        self._settings.env |= dict.fromkeys(missing, MADE_UP)
        return bool(missing)

    def _cannot_load(self, error: GateError) -> GateError:
        message = "\n".join(problem.message for problem in error.problems)
        message = re.sub(
            rf"the candidate: (the agent {PROBE}:run does not load: )?(PatchError: )?|.*{PROBE}\.py.*\n.*(\n +[~^]+)?",
            "",
            message,
        )
        cure = (
            "mend that and run `gate init` again; --from names another agent, and --no-trial drafts from the code alone"
        )
        if "No module named" in message:
            cure = f"gate installs what pyproject.toml or requirements.txt lists, so add it there. Or {cure}"
        elif (
            not message.startswith(("gate does not adapt", "the walls"))
            and "candidate" not in error.problems[0].message
        ):
            cure = f"{error.problems[0].cure.rstrip('.')}. Or {cure}"
        return GateError(Problem(f"{self._agent} does not load, and nothing was written: {message.strip()}", cure))

    async def _learn(self, stage: Stage) -> None:
        survey: Fields = {"tools": {}, "functions": {}, "agents": []}
        is_runnable = True
        if self._agent.is_python:
            described = await stage.play("{}", stage.at_import)
            if described.ending != "completed":
                raise GateError(Problem(described.error or described.ending))
            survey = json.loads(described.answer or "")
            is_runnable = await self._finish_start(stage, survey)
        first = Scene()
        trial = await stage.play(self._request(), first)
        if trial.ending != "completed" and is_runnable:
            error = "\n".join(filter(None, [trial.error, (trial.output or "")[-1500:] * (not self._agent.is_python)]))
            if not first.offers and self.own_files():
                urls = (urlsplit(address) for _, address in first.requests)
                for url in (url for url in urls if stage.is_provider(url.hostname or "", url.port or 443)):
                    error += f"\ngate cannot read the API at {url.netloc}{url.path}; see docs/metering.md."
                self.obstacle = Redactor.for_config(None).without_secrets(error)
                return
            self.gaps.append(
                f"Its first trial did not finish, perhaps for the stand-in's made-up replies: {error_line(error)}"
            )
        first.requests += stage.at_import.requests
        explorer = Explorer(stage, self._request(), self._settings.code, survey)
        await explorer.explore(first, trial)
        self._declare(list(explorer.tools.values()), first)
        self._learn_model(stage)
        self.gaps += self._gaps(stage, list(explorer.tools.values()), first)

    def own_files(self) -> list[str]:
        return [name for name in (f"{AGENT}.py", f"{CONTEXT}.py", SCRIPT) if name in self.files or self._has(name)]

    async def _finish_start(self, stage: Stage, survey: Fields) -> bool:
        """Drafts the context, or finds out how the agent is called. False if there are only tools."""
        if survey["context"] and survey["context"]["fields"] and "context" not in self._start:
            text, guessed = glue.context(self._sources, self._agent, survey["context"])
            self.files[f"{CONTEXT}.py"], self._start["context"] = text, f"{CONTEXT}:make"
            self.found.append(f"its context, {survey['context']['class']}")
            self.gaps += [f"{CONTEXT}.py makes up {listed(guessed)}. Put in values that suit your cases."] * bool(
                guessed
            )
        if survey["runs"]:
            return True
        self._start["python"], file = f"{AGENT}:run", f"{AGENT}.py"
        if not survey["calls"] and not survey["tools"]:
            raise GateError(
                Problem("it is no agent, and holds no tools", "name an agent, a function of a request, or its tools")
            )
        for call, awaits in survey["calls"][:MOST_CALLS_TRIED]:
            call = glue.with_own_arguments(self._sources, self._agent, call)
            write = partial(glue.python_agent, self._agent, self._module, call, awaits, resume=self._resume)
            trying = write("path_to_answer(result)")
            self.files[file], scene = f"{trying}\nfrom gate.worker.survey import path_to_answer\n", Scene()
            trial = await stage.play(self._request(), scene)
            if scene.is_heard and trial.ending == "completed":
                self.files[file] = write(trial.answer or "result")
                return True
        if survey["calls"]:
            self.files[file] = glue.python_agent(self._agent, self._module, *survey["calls"][0])
            return True
        self.files[file] = glue.unfinished_agent()
        self.gaps.append(f"{self._agent} holds tools, but no agent. Call yours from `run` in {file}.")
        return False

    def _request(self) -> str:
        if not self._agent.is_python:
            return GREETING
        modules = {name.removesuffix(".py"): text for name, text in self.files.items() if name.endswith(".py")}
        return json.dumps({"request": GREETING, "modules": modules, "context": None, **self._start})

    def _declare(self, tools: list[Tool], first: Scene) -> None:
        by_name = {tool.name: tool for tool in tools}
        if unseen := [file for tool in tools for file in tool.files if not self._settings.watch(file)]:
            self.gaps.append(
                f"Its tools write {listed(dict.fromkeys(unseen))} beside the code, which trials would share. Keep"
                " that in a folder of its own, and make the folder a backend: `files: {kind: files, path: FOLDER}`."
            )
        self._tools = {name: (declared, remark) for name, declared, remark in declarations(tools)}
        own = [
            request
            for request in dict.fromkeys(first.requests)
            if urlsplit(request[1]).hostname in self._settings.hosts
        ]
        found = list(routes(own, {}, {}, reads=False))
        for name, (declared, _) in self._tools.items():
            tool = by_name[name]
            found += routes(tool.requests, tool.args, tool.reply, reads=declared["effect"] == "read")
        for name, route in found:
            if all(_shape(route) != _shape(other) for other in self._routes.values()):
                names = (name, *(f"{name}_{number}" for number in range(2, len(found) + len(tools) + 2)))
                self._routes[next(each for each in names if each not in self._routes | by_name)] = route
        writes = [name for name, (declared, _) in self._tools.items() if declared["effect"] == "write"]
        asking = [name for name in writes if "confirm" in self._tools[name][0]]
        self.found += [f"{counted(len(self._tools), 'tool')}, with {counted(len(writes), 'write')}"]
        self.found += [f"an approval step before {listed(asking)}"] * bool(asking)
        handing = [tool.name for tool in tools if tool.delegates]
        self.found += [f"other agents, behind {listed(handing)}"] * bool(handing)
        for name, backend in self._settings.backends.items():
            place = str(backend.get("env") or backend["path"]).partition("=")[0]
            self.found.append(f"a backend, `{name}`: {backend['kind']} at {place}")
        hosts = sorted({urlsplit(route["http"].split()[1]).netloc for route in self._routes.values()})
        self.found += [f"{counted(len(self._routes), 'route')} at {listed(hosts)}"] * bool(hosts)

    def _learn_model(self, stage: Stage) -> None:
        for key in stage.world.keys:
            self._settings.use_model_key(key)
        for url in map(urlsplit, stage.world.models):
            if not stage.is_provider(url.hostname or "", url.port or WEB_PORTS[url.scheme], url.path):
                self._settings.env["MODEL_URL"] = f"{url.scheme}://{url.netloc}"  # which marks it as a model's

    def _gaps(self, stage: Stage, tools: list[Tool], first: Scene) -> Iterator[str]:
        world, settings = stage.world, self._settings
        if not any(name in os.environ for name in world.keys) and world.keys:
            yield f"{listed(world.keys)} is not set. Export it, since trials do not read a .env file that git ignores."
        if unset := [name for name in settings.unset() if name not in world.keys]:
            yield f"The code needs {listed(unset)}. Export that, or write NAME=value under `agent.env`."
        if stage.at_import.offers:
            yield 'Importing the agent runs it, at a cost to every run. Put that under `if __name__ == "__main__":`.'
        if first.offers and not first.is_heard:
            yield f"The request did not reach the model. See how {listed(self.own_files(), 'the agent')} passes it on."
        for address in world.unspoken:
            yield f"gate init cannot stand in for the model at {address}, so tools may be missing."
        if not tools:
            yield "It found no tools. If the agent has some, list them under `tools`, as docs/real-tools.md shows."
        if untried := [tool.name for tool in tools if not tool.is_tried]:
            yield f"There was no time to try {listed(untried)}."
        writes = [tool for tool in tools if tool.name in self._tools and self._tools[tool.name][0]["effect"] == "write"]
        if waiting := [tool.name for tool in writes if not tool.ran and not tool.confirm]:
            how = "`trial.confirm(NAME, **ARGUMENTS)`" if self._agent.is_python else "`tools_url/request_confirmation`"
            yield (
                f"The run ended when the model asked for {listed(waiting)}. If it waits for approval there, have"
                f" {listed(self.own_files()[:1], 'a function that calls the agent')} ask {how}, and resume the run with"
                " that answer as your framework teaches. The tool then needs `confirm: true` in gate.yaml."
            )
        if (step := _APPROVAL_STEP.search(settings.code)) and not any(
            "confirm" in each for each, _ in self._tools.values()
        ):
            yield f"The code has `{step[0]}`, but no trial saw it ask. Give the tools that do `confirm: true`."
        for name, backend in settings.backends.items():
            tables = stage.state.get(name)
            if tables is None or backend.get("path") in settings.left_to_a_library:  # None: found during the trials
                continue
            if backend["kind"] != "files" and not tables:
                yield f"The database `{name}` starts with no tables. Give it `schema` or `migrate`."
            elif backend["kind"] != "files" and not any(tables.values()) and not self._has("fixtures/default.yaml"):
                example = _flow({name: {next(iter(tables)): [{"id": 1}]}})
                yield f"The database `{name}` has no rows. Put some in fixtures/default.yaml, as in {example}."
        for server in world.mcp_servers:
            yield (
                f"It uses the MCP server at {server}, which was not asked for its tools. Run `gate snapshot {server}"
                f' --out mcp.json`, add `mcp_tools: {{"{server}": mcp.json}}` to gate.yaml, and under `tools` a line'
                f' for each that it calls: `NAME: {{effect: write, mcp: "{server}", responses: [{{returns: {{}}}}]}}`.'
            )
        reached = {urlsplit(address).hostname for address in (*world.models, *world.mcp_servers)}
        reached |= {urlsplit(route["http"].split()[1]).hostname for route in self._routes.values()}
        if hosts := sorted(settings.hosts - reached):
            yield (
                f"The code names {listed(hosts)}, which no trial reached. If a tool calls that, mount a route:"
                f' `send: {{effect: write, http: "POST https://{hosts[0]}/PATH", responses: [{{returns: {{}}}}]}}`'
                " under `tools`."
            )
        # What a library fetches for itself is no tool.
        others = [f"{method} {url}" for method, url in first.requests if urlsplit(url).hostname not in settings.hosts]
        for line in dict.fromkeys(map(line_for, [*others, *stage.refused])):
            yield (
                f"It also reaches for {line}, which trials refuse. Have the code take a database or folder from a"
                " backend's variable, or list that under `agent.allow` or `agent.ignore` (docs/walls.md)."
            )

    def _config_lines(self) -> Iterator[str]:
        config = self._config(self._start, entries(self._settings.env))
        yield "# yaml-language-server: $schema=.schemas/config.schema.json"
        yield "agent:"
        yield from (f"  {_entry(key, value)}" for key, value in config["agent"].items())
        yield "dataset: cases.yaml"
        yield from [f"sandbox: {SANDBOX}"] * ("sandbox" in config)
        if config["backends"]:
            yield "backends:  # each trial gets a throw-away copy"
            yield from (f"  {_entry(name, backend)}" for name, backend in config["backends"].items())
        if self._tools or self._routes:
            yield "tools:  # a `real` one is your own code. Check each `effect`"
        for name, (declared, remark) in self._tools.items():
            yield f"  {_entry(name, declared)}" + f"  # {remark}" * bool(remark)
        if self._routes:
            yield "  # These answer in place of the services. Put what each would really send under `returns`."
        for name, route in self._routes.items():
            yield f"  {name}:"
            yield from (f"    {_entry(key, value)}" for key, value in route.items())

    @property
    def what_to_check(self) -> str:
        replies = ", and put in the `returns` of each route" * bool(self._routes)
        return f"In gate.yaml, check which tools are reads and which are writes{replies}."


def _shape(route: Fields) -> str:
    return re.sub(r"\{\w+\}", "*", route["http"])


def _flow(value: Json) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6).strip()


def _entry(key: str, value: Json) -> str:
    if isinstance(value, str):
        return yaml.safe_dump({key: value}, allow_unicode=True, width=10**6).strip()
    return _flow({key: value})[1:-1]
