"""The working tree's agent and sandbox alone, ready for trials that lead to no verdict."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gate.checkout.project import find_project, repository_root
from gate.masking.redact import SECRET_NAME, Redactor
from gate.model.config import AgentConfig
from gate.model.problems import GateError, Problem
from gate.model.report import Report
from gate.model.suite import Suite
from gate.pipeline.sides.inspect import in_order
from gate.pipeline.sides.layout import Layout
from gate.pipeline.sides.side import Side, Workspace

DUMMY_KEY = "gate-replay-needs-no-key"


@contextmanager
def working_tree(
    suite: Suite,
    redactor: Redactor,
    exclude: Iterable[Path],
    *,
    offline: bool,
    replies_of: Path | None = None,
    asks_model: bool = True,
) -> Iterator[Side]:
    """Finishes `suite`. An `offline` side reaches no model, and holds no key to one. `replies_of` is a run folder."""
    config, project = suite.config, find_project(suite.config_file)
    if config.agent is None:
        raise GateError(Problem("`agent` is missing", "name the suite's gate.yaml with -c", suite.config_file.name))
    if offline:
        config = config.model_copy(update={"agent": _without_keys(config.agent, asks_model)})
    with Workspace(project, exclude, offline=offline) as workspace:
        side = Side(workspace, "candidate", None, Layout(project.config_path, config))
        if side.gateway.sharing and replies_of:
            side.gateway.sharing.keys["any"] = DUMMY_KEY
            workspace.replies.adopt(replies_of)
        side.launch()
        try:
            if problems := side.load(suite):
                raise GateError(*in_order(problems))
        except GateError as error:  # an import's traceback may quote a secret
            raise GateError(Problem(redactor.text(str(error)))) from None
        yield side


def config_of(report: Report) -> Path:
    root = repository_root(Path.cwd()) or Path.cwd()
    recorded = root / (report.run.config_file or "gate.yaml")
    return recorded if recorded.is_file() else Path("gate.yaml")


def _without_keys(agent: AgentConfig, asks_model: bool) -> AgentConfig:
    """An SDK refuses to start without a key, and must not be able to spend with a real one.

    An agent that asked no model may have gone by the lack of a key, so it gets none that it lacks.
    """
    keys = [name for name in agent.env if "=" not in name and name.upper().endswith(("API_KEY", "AUTH_TOKEN"))]
    unset = [entry for entry in agent.env if "=" not in entry and SECRET_NAME.search(entry) and entry not in os.environ]
    given = [name for name in (*keys, *unset) if asks_model or os.environ.get(name)]
    return agent.model_copy(update={"env": [*agent.env, *(f"{name}={DUMMY_KEY}" for name in given)]})
