"""One revision on its way to running trials: exported, installed, imported, and its suite resolved."""

import os
import sys
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pydantic_core import to_json

from gate import __version__
from gate.checkout.environment.commands import stop_installs
from gate.checkout.environment.install import Environment, install
from gate.checkout.export import export
from gate.checkout.project import Project
from gate.checkout.scratch import scratch_folder
from gate.gateway.gateway import Gateway
from gate.gateway.mounts import Declared, Mounts
from gate.gateway.sharing import Sharing
from gate.gateway.traffic import Destination
from gate.gateway.variables import NETWORK_VARIABLES, PROXY_VARIABLES
from gate.masking.redact import SECRET_NAME
from gate.model.access import WEB_PORTS, Access
from gate.model.base import digest
from gate.model.config import AgentConfig, Config
from gate.model.problems import GateError, Problem
from gate.model.report import SideInfo
from gate.model.suite import Suite
from gate.model.tools import Manifest
from gate.pipeline.sides.layout import Layout
from gate.pool.worker import Worker, WorkerPlan, migrate, trial_variables
from gate.store.files import cache_dir
from gate.store.replies import Replies
from gate.suite.mounts import load_snapshots
from gate.suite.resolve import resolve, word_uses
from gate.suite.tools import is_python, load_sandbox
from gate.worker.probing import with_probes

if TYPE_CHECKING:
    from gate.pool.backends import Backends


class Workspace:
    """The scratch folder and the processes of a run. Leaving it removes both."""

    def __init__(
        self,
        project: Project,
        exclude: Iterable[Path] = (),
        user: tuple[int, int] | None = None,
        *,
        live: bool = False,
        offline: bool = False,
        cache: bool = False,
    ) -> None:
        """A `live` run has no walls, and an `offline` one, a replay, reaches not even its model.

        With `cache`, it takes replies from earlier runs and leaves its own to later ones.
        """
        self.project, self.exclude, self.user = project, list(exclude), user
        self.live, self._offline = live, offline
        self._gateway: Gateway | None = None
        self.probes: Path | None = None  # of the working tree's changed code
        self.workers: list[Worker] = []
        self.backends: list[Backends] = []
        self.launches: list[Future[Worker]] = []
        self.threads = ThreadPoolExecutor(2)
        self._cleanup = ExitStack()
        self.scratch = self._cleanup.enter_context(scratch_folder())
        repository = os.environ.get("GITHUB_REPOSITORY") or project.root  # each runner may have another path
        replies = Replies(cache_dir() if cache else None, f"{repository}/{project.config_path}")
        self.replies = self._cleanup.enter_context(closing(replies))
        self._opened: Future[None] = Future()
        if not cache:
            self._opened.set_result(None)
        if user:
            self.scratch.chmod(0o755)

    def gateway_for(self, agent: AgentConfig, shares: bool) -> Gateway:
        """The first side to ask is the candidate, whose `allow`, `ignore` and `share_replies` serve both."""
        if self._gateway is None:
            allow = [*agent.allow, *_own_server(agent)]
            variables = {**trial_variables(NETWORK_VARIABLES), **trial_variables(agent.env)}
            access = Access(allow, agent.ignore, is_open=self.live)
            shares = self._offline or (shares and not self.live)
            sharing = Sharing(self.replies, self._opened, self.scratch, agent.env) if shares else None
            self._gateway = Gateway(self.scratch, access, variables, sharing, offline=self._offline)
            self._cleanup.callback(self._gateway.close)
        self._gateway.learn(trial_variables(agent.env))
        return self._gateway

    def open_replies(self, cases: Iterable[str], max_age: timedelta, run_folders: Iterable[Path]) -> None:
        """Until then, an import that asks a model has to wait."""
        self.replies.expire(cases, max_age)
        for folder in run_folders:
            self.replies.adopt(folder)
        if not self._opened.done():
            self._opened.set_result(None)

    def let_imports_begin(self) -> None:
        """Reading the suite holds the interpreter's lock, and would keep the workers from starting meanwhile."""
        wait(self.launches, timeout=0.1)

    def stop_workers(self) -> None:
        for worker in self.workers:
            worker.stop()

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        with self._cleanup:
            if not all(launch.done() for launch in self.launches):
                stop_installs()
            self.threads.shutdown()
            self.stop_workers()
            for worker in self.workers:
                worker.close()
            for backends in self.backends:
                backends.close()


def _own_server(agent: AgentConfig) -> list[str]:
    """A trial posts its request to a server that gate did not start."""
    if not agent.http or agent.http.start:
        return []
    url = urlsplit(agent.http.url)
    return [f"tcp:{Destination(url.hostname or '', url.port or WEB_PORTS.get(url.scheme, 80)).address}"]


class Side:
    suite: Suite
    manifest: Manifest

    def __init__(self, workspace: Workspace, name: str, commit: str | None, layout: Layout) -> None:
        """`commit` None is the working tree."""
        self.name, self.layout, self._workspace = name, layout, workspace
        project, self.exclude = workspace.project, workspace.exclude
        folders = layout.exported(project.tree(commit).paths)
        self.export = export(project, commit, workspace.scratch / name, folders=folders, exclude=workspace.exclude)
        self.gateway = workspace.gateway_for(layout.agent, layout.config.share_replies)
        stand_ins = self.gateway.sharing.stand_ins(layout.agent.env) if self.gateway.sharing else {}
        self._variables = {**trial_variables(layout.agent.env), **stand_ins}
        self.config_file = self.export.root / layout.config_path
        self._mounts = Mounts(trial_variables(layout.agent.env), None if workspace.live else self._read_mounts)
        self.environment = Environment(Path(sys.executable))
        self.backends: Backends | None = None

    def launch(self, *, with_agent: bool = True) -> None:
        self._launch = self._workspace.threads.submit(self._start_worker, with_agent)
        self._workspace.launches.append(self._launch)

    @property
    def worker(self) -> Worker:
        return self._launch.result()

    def load(self, suite: Suite) -> list[Problem]:
        """Waits for the import, then has the sandbox finish the suite."""
        self.suite = suite
        self.manifest = self.worker.manifest(suite.tools)
        # A tool or a check can be loosened in a module that the sandbox imports.
        imported = {self.export.files.get(file, "") for file in self.manifest.sandbox_files[1:]}
        if imported:
            suite.sandbox_version = digest(suite.sandbox_version, *sorted(imported))
        problems = self.resolve(suite)
        self._mounts.settle(suite.tools, suite.snapshots)
        if self.backends and self.worker.plan.agent:
            from gate.pipeline.sides.starting_states import load_states

            self.worker.keep_stores()
            problems += load_states(suite, self.backends)
            suite.backend_versions = {name: backend.version for name, backend in self.backends.of.items()}
            suite.fixture_version = digest(suite.fixture_version, to_json(suite.backend_versions))
        return problems

    def resolve(self, suite: Suite) -> list[Problem]:
        return resolve(suite, self.manifest, self.worker.expand(word_uses(suite, self.manifest)))

    def drop_agent(self) -> None:
        """For a side whose agent does not load: its sandbox still says what its cases mean."""
        worker = Worker(replace(self.worker.plan, agent=None, backends=None, scratch=self._scratch("sandbox")))
        self._workspace.workers.append(worker)
        self._launch = Future()
        self._launch.set_result(worker)

    @property
    def files_version(self) -> str:
        return digest(to_json(self.export.files))

    def key(self, config: Config) -> str:
        """A hash of all that can change this side's trials, apart from the case. A rotated secret does not."""
        settings = {name: SECRET_NAME.search(name) is not None or value for name, value in self._variables.items()}
        run_by = config.model_dump(include={"timeout_s", "step_cap", "prices", "judge", "user", "redact"})
        loaded = (
            self.manifest.python,
            self.manifest.packages,
            self.suite.tools,
            self.worker.walls,
            self.gateway.access.lines,
            *([self.layout.config.backends] if self.backends else []),
            *filter(None, [self.environment.node_modules]),
        )
        return digest(__version__, self.files_version, to_json((self.layout.agent, settings, run_by, loaded)))

    @property
    def _walls(self) -> str:
        return "none" if self.gateway.access.is_open or _own_server(self.layout.agent) else self.worker.walls

    def require_walls(self) -> None:
        """A verdict in CI decides a merge, so it may not rest on trials that could have written anywhere unseen."""
        if self._walls == "audit hooks" and os.environ.get("CI") and not self.layout.agent.no_walls:
            message = "this runner's kernel offers no walls, so C libraries and other programs could write unseen"
            cure = "use a runner with Linux 5.9 or later, or accept that with `no_walls: true` under `agent`"
            raise GateError(Problem(message, cure))

    def notes_on_walls(self) -> list[str]:
        lower = {
            "audit hooks": "The kernel offers no walls here, so C libraries and other programs could reach anything.",
            "none": "No walls stood around the agent, so it could reach anything.",
        }
        if self._walls in lower:
            return [lower[self._walls]]
        allowed = self.layout.agent.allow
        return [f"Trials may really reach: {', '.join(allowed)}."] if allowed else []

    def info(self, label: str) -> SideInfo:
        return SideInfo(
            label=label,
            commit=self.export.commit,
            uncommitted_changes=self.export.dirty,
            files_version=self.files_version,
            agent_version=self.key(self.layout.config),
            config=self.layout.config.model_dump(mode="json", exclude={"tools"}, exclude_none=True),
            dataset_version=self.suite.dataset_version,
            fixture_version=self.suite.fixture_version,
            grading_version=self.suite.grading_version,
            sandbox_version=self.suite.sandbox_version,
            lock_hash=self.environment.lock_hash,
            python=self.manifest.python,
            loaded_from=self.manifest.loaded_from,
            walls=self._walls,
        )

    def _read_mounts(self) -> Declared:
        config = self.layout.config
        sandbox = self.config_file.parent / config.sandbox if config.sandbox else None
        try:
            return load_sandbox(sandbox, config.tools)[0], load_snapshots(self.config_file, config)
        except GateError:  # loading the suite reports it
            return {}, {}

    def _scratch(self, purpose: str) -> Path:
        folder = self._workspace.scratch / f"{self.name}-{purpose}"
        folder.mkdir()
        return folder

    def _start_worker(self, with_agent: bool) -> Worker:
        workspace, layout, top = self._workspace, self.layout, self.export.root
        root = top / layout.agent_root
        environment = self.environment = install(self.export, root, layout.agent, cache_dir(), workspace.user)
        sandbox = top / layout.join(layout.config.sandbox or "") if is_python(layout.config.sandbox) else None
        beside = [self.config_file.parent, *([sandbox.parent] if sandbox else [])]
        if workspace.user:  # an agent may write logs beside its code
            for folder, _, _ in os.walk(top):
                os.chown(folder, *workspace.user)
        # A company's proxy is the gateway's to use.
        variables = {name: value for name, value in self._variables.items() if name not in PROXY_VARIABLES}
        variables = {**environment.variables, **variables}
        probes = workspace.probes if self.name == "candidate" else None
        plan = WorkerPlan(
            label=f"the {self.name}",
            python=environment.python,
            checkout=workspace.project.root,
            export=top,
            root=root,
            scratch=self._scratch("run"),
            gateway=self.gateway,
            mounts=self._mounts,
            agent=layout.agent if with_agent else None,
            sandbox=sandbox,
            import_paths=list(dict.fromkeys([*environment.import_paths, *beside])),
            variables=with_probes(variables, str(probes)) if probes else variables,
            user=workspace.user,
            shares_replies=self.gateway.sharing is not None,
            probes=probes,
            has_real_tools=any(tool.real for tool in layout.config.tools.values()) or bool(layout.config.backends),
        )
        if with_agent and layout.config.backends and not workspace.live:
            from gate.pool.backends import Backends

            scratch = self._scratch("backends")
            plan.backends = self.backends = Backends(
                layout.config.backends, self.config_file.parent, scratch, plan.user
            )
            workspace.backends.append(self.backends)
            migrate(plan, workspace.workers.append)
        worker = Worker(plan)
        workspace.workers.append(worker)
        return worker
