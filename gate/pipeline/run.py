"""`gate run`, from options to a run folder."""

import os
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from gate.checkout.project import Project, find_project, repository_root
from gate.masking.redact import Redactor
from gate.model.decision import Decision, Finding
from gate.model.problems import GateError, Problem
from gate.model.report import Report, SideInfo, StoredPolicy
from gate.model.suite import Suite
from gate.pipeline.lifecycle import FolderLifecycle
from gate.pipeline.options import ListReviews, RunOptions, command_line, folder_for_rerun, is_same
from gate.pipeline.progress import progress_for_stderr
from gate.pipeline.sides.baseline import base_layout, choose_baseline
from gate.pipeline.sides.changed_code import ChangedCode
from gate.pipeline.sides.coverage import untested
from gate.pipeline.sides.layout import Layout
from gate.pipeline.sides.prepare import prepare
from gate.pipeline.sides.release import read_release
from gate.pipeline.sides.side import Workspace
from gate.pipeline.sides.uses import Uses
from gate.suite.backends import declared_tools
from gate.suite.config import load_config
from gate.suite.load import load_suite
from gate.verdict.rules.account import decide_without_trials

if TYPE_CHECKING:
    from gate.report.view import View


def run_gate(options: RunOptions, list_reviews: ListReviews) -> "View":
    if options.baseline and is_same(Path(options.baseline), options.out):
        raise GateError(Problem("--baseline and --out name one folder", "give this run its own --out"))
    if options.live:
        if options.baseline not in (None, "none") or options.resume or options.shard:
            raise GateError(Problem("--live cases are compared with nothing", "drop --baseline, --resume and --shard"))
        options = replace(options, baseline="none", cache=False)
    resumes_itself = any(is_same(folder, options.out) for folder in options.resume)
    life = FolderLifecycle(options.out, _rerun(options), keep_trials=resumes_itself)
    life.info.resume = _resume(options)  # it stays in the report of a run that is killed
    life.info.image = os.environ.get("GATE_IMAGE")
    life.info.shard = options.shard and "{}/{}".format(*options.shard)
    run = _Run(options, life, list_reviews)
    view = life.carry_out(run.decide)
    return run.upload(view.report) or view


class _Run:
    def __init__(self, options: RunOptions, life: FolderLifecycle, list_reviews: ListReviews) -> None:
        self._options, self._life, self._list_reviews = options, life, list_reviews
        self._progress = progress_for_stderr()
        self._suite: Suite | None = None
        self._interrupted = False

    def decide(self) -> Decision:
        try:
            return self._evaluate()
        except KeyboardInterrupt:
            return Decision(verdict="error", errors=["The run was interrupted before any trial."])
        finally:
            self._life.interrupts.disarm()
            if not self._interrupted:
                self._life.info.resume = None
            self._progress.close()

    def _evaluate(self) -> Decision:
        options, life, info = self._options, self._life, self._life.info
        if not options.config.exists() and (removal := self._removal()):
            return removal
        project = find_project(options.config)
        info.config_file = project.config_path
        life.fields["links"] = _source_link(project)
        layout = self._read_layout(project)
        choice = choose_baseline(project, options.baseline, life.notes)
        workspace = life.cleanup.enter_context(
            Workspace(project, [options.out, *options.resume], options.user, live=options.live, cache=options.cache)
        )
        base = base_layout(workspace, choice.commit) if choice.commit else None
        if base:
            life.folder.redactor = Redactor.for_config(layout.config, base.config)
        chosen = options.cases or options.tags or options.policy
        changed = project.changed_files(choice.commit) if choice.commit else []
        uses = Uses(project, layout, changed, cache=options.cache)
        files = uses.before_trials(base, choice.commit, life.notes) if choice.commit and base and not chosen else None
        if files is not None and (decision := decide_without_trials(files, shard=bool(options.shard))):
            info.not_affected = True
            info.candidate = SideInfo(label="working tree", commit=project.head)
            info.baseline = SideInfo(label=choice.label, commit=choice.commit)
            return decision

        code = ChangedCode(workspace, choice.commit, uses, layout.agent) if choice.commit else None
        self._progress.stage("Preparing both sides" if choice.commit else "Preparing the candidate")
        prepared = prepare(workspace, options, layout, choice, base, life.notes, self._while_workers_import)
        suite = self._suite = prepared.suite
        base_cases = prepared.baseline.suite.cases if prepared.baseline else []
        life.folder.redactor = life.folder.redactor.withholding([*suite.cases, *base_cases])
        life.notes += prepared.candidate.manifest.notes
        life.fields.update(policy=StoredPolicy.of(suite.policy), suite_changes=prepared.changes)
        info.selection = prepared.plan.selection
        info.candidate = prepared.candidate.info("working tree" if prepared.candidate.export.dirty else "HEAD")
        if prepared.baseline:
            info.baseline = prepared.baseline.info(choice.label)
        elif choice.release:
            info.baseline = read_release(choice.release, prepared, life.notes)

        from gate.pipeline.sides.changed_files import ChangedFiles
        from gate.pipeline.trials.schedule import Trials

        trials = Trials(prepared, options, life.folder, choice.release, self._progress)
        trials.reuse()
        errors = trials.run(life.interrupts)
        self._interrupted = trials.interrupted
        workspace.stop_workers()  # they wind down while the verdict and the reports are written
        changes = ChangedFiles(project, uses, prepared.candidate, prepared.base_side)
        reached, is_whole = life.folder.reached, not (errors or options.cases or options.tags or options.shard)
        standings = changes.standings
        if is_whole:
            standings = [*standings, *untested(prepared, reached, code, changes)]
        decision = trials.decide([*errors, *changes.unguarded()], self._list_reviews, standings)
        if decision.candidate.trials:
            coverage = life.fields["coverage"] = reached.coverage(declared_tools(suite))
            if code:
                code.add_to(coverage, reached.ran, changes.opened, prepared.candidate)
        in_part = options.cases or options.tags or options.resume or options.live
        changes.remember(whole=decision.verdict == "pass" and not decision.errors and not in_part)
        if base and base.config.paths:
            info.used_files = changes.used_files(base)
        life.fields.update(judge=trials.judge, sharing=trials.sharing_summary())
        life.fields["user"] = trials.user and trials.user.status()
        return decision

    def upload(self, report: Report) -> "View | None":
        """Comes after the local report is whole, and cannot change the verdict."""
        settings = self._suite and self._suite.config.langsmith
        if not self._suite or not settings or not report.cases or report.verdict == "partial":
            return None
        from gate.langsmith.experiments import upload

        folder = self._life.folder
        links, notes = upload(
            settings, report, self._suite.cases, folder.trials(), folder.redactor, self._suite.fixtures
        )
        report.links, report.notes = {**report.links, **links}, [*report.notes, *notes]
        return self._life.write(report)

    def _while_workers_import(self, suite: Suite) -> None:
        self._life.suite = suite
        self._import_later_stages(suite)

    def _import_later_stages(self, suite: Suite) -> None:
        """A third of gate's start-up, put off until the workers are importing the agent on another core."""
        from gate.pipeline.grader import import_judges

        import_module("gate.pipeline.sides.changed_files")
        import_module("gate.pipeline.trials.schedule")
        import_module("gate.report.output.render")
        if not (self._options.cases or self._options.tags):
            import_judges(suite)

    def _read_layout(self, project: Project) -> Layout:
        file = self._options.config
        try:
            config = load_config(file)
        except GateError:
            load_suite(file)  # raises too, and adds what is wrong in the other files
            raise
        self._life.configure(config, file)
        if config.agent is None:
            raise GateError(Problem("`agent` is missing", "add `agent: {python: MODULE:FUNCTION}`", file.name))
        return Layout(project.config_path, config)

    def _removal(self) -> Decision | None:
        """Deleting the gate is the plainest way to weaken it."""
        file = self._options.config.resolve()
        root = repository_root(file.parent)
        if root is None:
            return None
        project = Project(root, file.relative_to(root).as_posix(), is_git=True)
        try:
            commit = choose_baseline(project, self._options.baseline, []).commit
        except GateError:
            return None
        if commit is None or project.read(commit, project.config_path) is None:
            return None
        self._life.info.config_file = project.config_path
        self._life.info.candidate = SideInfo(label="HEAD", commit=project.head)
        self._life.info.baseline = SideInfo(label=self._options.baseline or "the default branch", commit=commit)
        message = (
            f"This change removes {project.config_path}. If it has moved, name its new place with -c or `config:`."
        )
        finding = Finding(id="suite-weakened", rule="suite-weakened", message=message)
        return Decision(verdict="partial" if self._options.shard else "fail", findings=[finding])


def _rerun(options: RunOptions, out: Path | None = None) -> str:
    given = {
        "-c": options.config if options.config != RunOptions.config else None,
        "--baseline": options.baseline,
        "--policy": options.policy,
        "--waivers": options.waivers,
        "--out": out or folder_for_rerun(options.out, options.baseline),
        "--live": options.live,
    }
    return command_line(["gate", "run"], given)


def _resume(options: RunOptions) -> str | None:
    if options.live:
        return None
    words = [*(f"--case={case}" for case in options.cases), *(f"--tag={tag}" for tag in options.tags)]
    more = {"--shard": options.shard and "{}/{}".format(*options.shard), "--no-cache": not options.cache}
    return f"{_rerun(options, options.out)} {command_line(words, {**more, '--resume': options.out})}"


def _source_link(project: Project) -> dict[str, str]:
    server, repository = os.environ.get("GITHUB_SERVER_URL"), os.environ.get("GITHUB_REPOSITORY")
    return {"source": f"{server}/{repository}/blob/{project.head}"} if server and repository and project.head else {}
