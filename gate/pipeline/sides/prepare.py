"""Gets both sides to the point where trials can run."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache
from pathlib import Path

from gate.gateway.sharing import Sharing
from gate.model.comparison import SuiteChange
from gate.model.decision import Finding
from gate.model.problems import GateError
from gate.model.suite import Suite
from gate.pipeline.lifecycle import Blocked
from gate.pipeline.options import RunOptions
from gate.pipeline.plan import Edits, Plan, make_live_plan, make_plan
from gate.pipeline.sides.baseline import BaselineRevision, Choice, base_layout, rule_differences
from gate.pipeline.sides.inspect import fetch_dataset, in_order
from gate.pipeline.sides.layout import Layout
from gate.pipeline.sides.side import Side, Workspace
from gate.pool.worker import RefusedImport
from gate.store.replies import Replies
from gate.suite.changes.renames import follow_renames
from gate.suite.load import load_suite

RENEWED_AT = 0.75  # of the greatest age


@dataclass
class Prepared:
    candidate: Side
    baseline: Side | None  # None unless it can run trials
    base_sandbox: Side | None  # if the sandbox is edited: where the candidate's trials are played again
    plan: Plan
    rules_folder: Path
    workspace: Workspace
    changes: list[SuiteChange] = field(default_factory=list)
    base_side: Side | None = None  # the baseline's copy, whether or not it can run
    _earlier: BaselineRevision | GateError | None = None

    def earlier_revision(self, commit: str) -> BaselineRevision:
        """For a run with no baseline's commit, which has room for one such side. It is loaded when first asked for."""
        if self._earlier is None:
            try:
                commit = self.workspace.project.resolve(commit)
                layout = base_layout(self.workspace, commit)
                self._earlier = BaselineRevision(self.workspace, commit, layout, self.candidate)
                self._earlier.load(self.suite, self.suite, fetch_dataset, [])
            except GateError as error:
                self._earlier = error
        if isinstance(self._earlier, GateError):
            raise self._earlier
        return self._earlier

    @property
    def suite(self) -> Suite:
        return self.candidate.suite

    @property
    def replies(self) -> Replies:
        return self.workspace.replies

    @property
    def sharing(self) -> Sharing | None:
        return self.candidate.gateway.sharing


def prepare(
    workspace: Workspace,
    options: RunOptions,
    layout: Layout,
    choice: Choice,
    base: Layout | None,
    notes: list[str],
    meanwhile: Callable[[Suite], object],
) -> Prepared:
    """`meanwhile` is work of the caller's, to be done while the workers import."""
    candidate = Side(workspace, "candidate", None, layout)
    candidate.launch()
    revision = BaselineRevision(workspace, choice.commit, base, candidate) if choice.commit else None
    workspace.let_imports_begin()

    fetch = cache(fetch_dataset)  # both sides get one version of a remote dataset
    rules_from = revision.side.config_file if revision and base else None
    suite, problems = load_suite(
        options.config,
        rules_from=rules_from,
        policy=options.policy,
        waivers=options.waivers,
        fetch_dataset=fetch,
        notes=notes,
    )
    if problems:
        raise GateError(*problems)
    max_age = timedelta(days=suite.policy.cache_max_age_days)
    # The default branch's job draws again what is about to expire, so that pull requests need not.
    renews = not revision and not choice.release and bool(candidate.export.commit) and not candidate.export.dirty
    renews &= not (candidate.gateway.sharing and candidate.gateway.sharing.keyless)
    workspace.open_replies([case.id for case in suite.cases], max_age * (RENEWED_AT if renews else 1), options.resume)
    declared = replace(suite)
    meanwhile(suite)
    try:
        problems = candidate.load(suite)
    except RefusedImport as error:
        if revision and suite.policy.enforce and (new := revision.lacks(candidate.worker.client.attempts_so_far())):
            message = f"The import tried to reach {new[0]}, and was refused. The baseline's does not."
            raise Blocked(Finding(id="outside-access", rule="outside-access", message=message), error) from None
        raise
    if problems:
        raise GateError(*in_order(problems))
    if revision:
        revision.load(suite, declared, fetch, notes)
    if not options.live:
        candidate.require_walls()
    notes[:0] = candidate.notes_on_walls()
    if unset := [name for name in layout.agent.env if "=" not in name and name not in os.environ]:
        notes.append(f"Named under `agent.env`, but not set: {', '.join(unset)}.")
    if base:
        if base.restored_from:
            notes.append(
                f"The baseline's {base.config_path} cannot be read, so its last readable version applied, "
                f"from commit {base.restored_from[:7]}."
            )
        notes += rule_differences(base.config, layout.config)
        # A change cannot meet a budget by lowering a price.
        suite.config = suite.config.model_copy(update={"prices": {**suite.config.prices, **base.config.prices}})

    old = revision.own_suite if revision else None
    changes, edits = _differences(old, suite, layout, options) if old else ([], {})
    baseline = revision.side if revision and revision.runs else None
    if options.live:
        plan = make_live_plan(suite, options.cases, options.tags)
    else:
        plan = make_plan(suite, old, edits, options.cases, options.tags)
    if old and candidate.backends:
        from gate.pipeline.sides.starting_states import compare_across_schemas

        changes[:0] = compare_across_schemas(plan, old, candidate.backends, notes)
    sandbox = revision.side if revision and revision.has_sandbox and old and is_sandbox_edited(old, suite) else None
    rules_folder = (rules_from or suite.config_file).parent
    return Prepared(
        candidate, baseline, sandbox, plan, rules_folder, workspace, changes, revision.side if revision else None
    )


def is_sandbox_edited(old: Suite, suite: Suite) -> bool:
    """Responses may also stand in gate.yaml."""
    kept = old.tools.keys() & suite.tools.keys()
    return old.sandbox_version != suite.sandbox_version or any(
        old.tools[name].responses != suite.tools[name].responses for name in kept
    )


def _differences(old: Suite, suite: Suite, layout: Layout, options: RunOptions) -> tuple[list[SuiteChange], Edits]:
    from gate.suite.changes.compare import compare_suites
    from gate.suite.policy import load_policy
    from gate.suite.waivers import load_waivers

    # `suite` carries the base's rules; what the change proposes is read from its own files.
    folder, config = suite.config_file.parent, layout.config
    policy = old.policy if options.policy else load_policy(config.policy, folder)
    waivers = old.waivers if options.waivers else load_waivers(folder / config.waivers)
    renames = follow_renames(old, suite)
    changes, edits = compare_suites(old, replace(suite, config=config, policy=policy, waivers=waivers))
    if is_sandbox_edited(old, suite):  # any case may lean on any line of it
        edits = {**{case.id: "edited" for case in old.cases}, **edits}
    return [*changes, *renames], edits
