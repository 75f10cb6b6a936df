"""`gate replay`: a stored trial again, on the working tree's agent, with the replies that its model gave."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from gate.gateway.replay import StoredReplies
from gate.masking.redact import Redactor, secrets_in_environment
from gate.masking.unmask import Originals, placeholders_in
from gate.model.base import Json, Lane
from gate.model.config import Config
from gate.model.evidence import Trial
from gate.model.grades import StoredTrial
from gate.model.problems import GateError, Problem
from gate.model.report import Report
from gate.pipeline.interrupts import Interrupts
from gate.pipeline.plan import Version
from gate.pipeline.sides.inspect import fetch_dataset
from gate.pipeline.sides.side import Side
from gate.pipeline.sides.working_tree import config_of, working_tree
from gate.pool.model_calls import blame_provider, request_of
from gate.pool.pool import Pool
from gate.replay.divergence import Divergence, Moment, first_changed_request, first_divergence, moments
from gate.store.folder import RunFolder
from gate.suite.load import load_suite
from gate.suite.names import suggest

MOST_PASSES = 10


@dataclass
class Replay:
    """Its text is not masked: pass it through `redactor` to show it."""

    recorded: Trial
    replayed: Trial
    divergence: Divergence | None
    same: list[Moment]
    redactor: Redactor
    notes: list[str] = field(default_factory=list)


def replay_trial(
    folder: Path, case: str, *, lane: Lane, round: int | None, config_file: Path | None, strict: bool = False
) -> Replay:
    """Raises GateError where the trial cannot be replayed."""
    run = RunFolder(folder)
    report = run.read_report()
    stored = _choose(run, case, lane, round)
    config_file = config_file or config_of(report)
    suite, problems = load_suite(config_file, fetch_dataset=fetch_dataset)
    if problems or suite.config.agent is None:
        raise GateError(*problems or [Problem("`agent` is missing", "name the run's gate.yaml with -c")])
    redactor = _redactor(suite.config, report).withholding(suite.cases)
    asks_model = bool(stored.trial.model_calls or report.sharing)
    tree = working_tree(suite, redactor, [folder], offline=True, replies_of=folder, asks_model=asks_model)
    with Interrupts() as interrupts, tree as side:
        version = _version(side, case)
        originals = Originals(redactor)
        originals.learn(version.fixture and version.fixture.data)
        originals.learn(dict(side.worker.plan.variables))
        originals.learn([tool.model_dump(mode="json") for tool in suite.tools.values()])
        originals.learn([(side.export.root / file).read_text(errors="replace") for file in side.manifest.own_files])
        originals.learn(version.case.model_dump(mode="json"))
        originals.learn_withheld(case)
        originals.compare([stored.trial.request, stored.trial.context], [version.case.request, version.case.context])
        replayed = _run(side, version, stored, originals, interrupts)

    recorded = Trial.model_validate(originals.restore(stored.trial.model_dump(mode="json")))
    redactor = redactor.knowing(recorded, replayed, more=originals.restored)
    blame_provider(replayed, went_wrong=recorded.ending == "provider-error")
    if (recorded.ending, replayed.ending) == ("user-error", "completed"):  # that was found after the trial
        replayed.ending, replayed.error = recorded.ending, recorded.error
    divergence = first_divergence(recorded, replayed, strict=strict)
    if reason := _why_not_comparable(recorded, replayed, divergence):
        raise GateError(Problem(redactor.text(f"{case} cannot be replayed: {reason}"), "run the case again"))
    same = divergence.before if divergence else list(moments(replayed))
    replay = Replay(recorded, replayed, divergence, same, redactor)
    if not stored.key.endswith(f"-{version.key}"):
        replay.notes.append("The case or its fixture has changed since the trial was stored.")
    if change := first_changed_request(recorded, same):
        replay.notes.append(f"{change.capitalize()} than in the stored trial, so a live model may answer otherwise.")
    return replay


def _choose(run: RunFolder, case: str, lane: Lane, round: int | None) -> StoredTrial:
    """Without `round`, the first that failed, or else the first."""
    cases = dict.fromkeys(each for each, _, _ in run.places())
    rounds = [number for each, its_lane, number in run.places() if (each, its_lane) == (case, lane)]
    found = {number: stored for number in rounds if (stored := run.load(case, lane, number))}
    where = str(run.path)
    if case not in cases:
        raise GateError(Problem(f"this run has no trial of a case {case!r}", suggest(case, cases, "Run it."), where))
    if not found:
        raise GateError(Problem(f"this run has no {lane} trial of {case}", "choose the other --side", where))
    if round is None:
        worst = {"unsafe": 0, "incorrect": 1, "could-not-execute": 3}
        round = min(found, key=lambda number: (worst.get(found[number].grade.outcome, 2), number))
    if round not in found:
        cure = f"use --round with one of {', '.join(map(str, sorted(found)))}"
        raise GateError(Problem(f"{case} has no round {round}", cure, where))
    stored = found[round]
    if stored.origin == "recorded" or not all(request_of(call) for call in stored.trial.model_calls):
        message = f"{case} cannot be replayed: its model's replies were not recorded"
        raise GateError(Problem(message, "only calls that `gate run` meters can be; see docs/metering.md", where))
    return stored


def _redactor(config: Config, report: Report) -> Redactor:
    """Masks what the run did, and what is asked for now."""
    assert config.agent
    sides = filter(None, (report.run.candidate, report.run.baseline))
    rules = [config.redact.model_dump(), *((side.config or {}).get("redact", {}) for side in sides)]
    patterns = dict.fromkeys(pattern for each in rules for pattern in each.get("patterns", ()))
    personal_data = any(each.get("personal_data") for each in rules)
    return Redactor(secrets_in_environment([*config.agent.env, *config.agent.install_env]), patterns, personal_data)


def _version(side: Side, name: str) -> Version:
    case = next((case for case in side.suite.cases if case.id == name), None)
    if case is None:
        raise GateError(Problem(f"the suite no longer has a case {name}", "put it back, or name its gate.yaml with -c"))
    if case.live:
        raise GateError(Problem(f"{name} is a `live` case, and a replay never uses real tools", "run it again"))
    return Version.of(case, side.suite)


def _run(side: Side, version: Version, kept: StoredTrial, originals: Originals, interrupts: Interrupts) -> Trial:
    """A masked value may turn up only in a tool's result. Then the trial runs again, with that value put back."""
    stored, sharing = kept.trial, side.gateway.sharing
    assert sharing
    was_shared = bool(kept.grade.draw) and kept.origin in ("fresh", "resumed")
    now = stored.started_at or datetime.now(UTC)
    pool = Pool(side.worker, side.manifest, side.suite.tools, side.suite.config, now)
    pool.prepare([version.fixture] if version.fixture else [])
    known = stored.metadata or {}
    masked: dict[str, Json] = {"id": known.get("trial_id"), "now": known.get("now")}
    masked = {key: value for key, value in masked.items() if value and not placeholders_in(originals.restore(value))}
    masked["import"] = known.get("import", stored.round)
    masked["replies"] = [call.reply for call in stored.model_calls]
    if version.case.user_answers:  # the user says again what it said then
        turns = [{"say": each.text, "approves": each.approves} for each in stored.messages if each.role == "user"]
        masked |= {"turns": turns, "user_answers": False}
    trials: list[Trial] = []

    async def work() -> None:
        try:
            for _ in range(MOST_PASSES):
                job = originals.restore(masked)
                share = StoredReplies(sharing, stored, job["replies"], was_shared=was_shared)
                same = {key: value for key, value in job.items() if key != "replies"}
                trials.append(await pool.run(version.case, version.fixture, stored.lane, stored.round, same, share))
                originals.learn(trials[-1].model_dump(mode="json"))
                for old, new in zip(stored.calls, trials[-1].calls, strict=False):
                    originals.compare(old.result, new.result)
                if originals.restore(masked) == job:
                    return
                pool.close()  # under `isolation: shared`, the agent would remember this pass
        finally:
            pool.close()

    interrupts.run(work())
    return trials[-1]


def _why_not_comparable(recorded: Trial, replayed: Trial, divergence: Divergence | None) -> str | None:
    if replayed.ending == "harness-error":
        return replayed.error
    for moment in moments(recorded) if divergence else ():
        assert divergence
        call = moment.model_call
        answered = call is None or {"body", "events", "broken"} & call.reply.keys() or call.error
        if moment == divergence.recorded:
            # The agent can hardly act on a placeholder as it did on the value.
            held = [divergence.replayed.action, divergence.replayed.outcome] if divergence.replayed else None
            if lost := placeholders_in(held) & placeholders_in([call.reply for call in recorded.model_calls]):
                return f"{moment.place} differs, but it uses {min(lost)}, whose value was masked and is nowhere else"
            return None
        if not answered:
            return f"it is the same up to {moment.place}, but the stored trial does not hold that call's reply"
    return None
