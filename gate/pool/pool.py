"""Runs one side's trials."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from gate.backends.backend import DoesNotFit
from gate.gateway.share import Share
from gate.model.base import Json, Lane
from gate.model.case import Case
from gate.model.config import Config
from gate.model.conversation import PlayUser
from gate.model.evidence import Event, ToolCall, Trial
from gate.model.suite import Fixture
from gate.model.tools import Manifest, Tool
from gate.pool.assembly import assemble
from gate.pool.backends import Start
from gate.pool.imports import Import, Imports
from gate.pool.model_calls import blame_provider, count_skipped_time, settle_costs
from gate.pool.slot import Received, Slot
from gate.pool.unseen_calls import Steps
from gate.pool.user import Conversation
from gate.pool.worker import COPY, Worker
from gate.worker.failures import SETTLING_S

MOST_PRELOADED_FIXTURES = 64
IMPORT_ALLOWANCE_S = 60

Job = dict[str, Any]


class Pool:
    def __init__(
        self, worker: Worker, manifest: Manifest, tools: Mapping[str, Tool], config: Config, now: datetime
    ) -> None:
        self._worker, self._manifest, self._config = worker, manifest, config
        self._shared = worker.plan.agent is not None and worker.plan.agent.isolation == "shared"
        self._now = now.isoformat(timespec="seconds").replace("+00:00", "Z")
        self._export = re.compile(f"{re.escape(str(worker.plan.export))}({COPY}(slots/)?[0-9a-f]+)?/")
        self._id = os.urandom(4).hex()
        self._trials = 0
        self.imports = Imports(worker, config.trials)
        self._fixture_files: dict[str, Path] = {}
        self._backends = worker.plan.backends
        self._mirrors = bool(self._backends and worker.plan.sandbox)
        self._listens = any(tool.http or tool.mcp for tool in tools.values())
        self._listens |= bool(manifest.backends)
        self._play_user: PlayUser | None = None
        self._conversations: dict[str, Conversation] = {}  # by the id of a trial under way
        self._steps = Steps(tools, walled=worker.walls == "kernel" and not worker.plan.gateway.access.is_open)

    def prepare(self, fixtures: Iterable[Fixture]) -> None:
        """Blocks. `fixtures` has one entry for each case, so that the most used can be loaded ahead."""
        listed = list(fixtures)
        by_digest = {fixture.digest: fixture for fixture in listed}
        most_used = Counter(fixture.digest for fixture in listed).most_common(MOST_PRELOADED_FIXTURES)
        self._worker.prepare([file for digest, _ in most_used if (file := self._file(by_digest[digest]))])

    def expect_users(self, play: PlayUser | None) -> None:
        """Before any trial, where a case has a user who answers."""
        self._listens, self._play_user = True, play

    def initial_state(self, fixture: Fixture | None) -> Json:
        """The fixture, as this side's backends hold it."""
        start = self._start(fixture)
        return start.state if isinstance(start, Start) else fixture.data if fixture else {}

    def share(self, case: str, round: int, replies_of: int | None) -> Share | None:
        """For one trial, which is a free one if it has the `replies_of` a round."""
        plan = self._worker.plan
        sharing, free = plan.gateway.sharing, replies_of is not None or plan.gateway.offline
        return (
            Share(sharing, plan.label, case, round if replies_of is None else replies_of, free=free)
            if sharing
            else None
        )

    async def run(
        self,
        case: Case,
        fixture: Fixture | None,
        lane: Lane,
        round: int,
        replay: Job | None = None,
        share: Share | None = None,
    ) -> Trial:
        """`replay` has what is to be as in an earlier trial, such as its `id` and `now`."""
        job, share = self._job(case, fixture, round), share or self.share(case.id, round, None)
        job.update(replay or {}, is_replay=self._worker.plan.gateway.offline)
        if share:
            share.drawn.add(job["id"])
            share.drawn.add("" if case.now else job["now"][11:19])
        await self._worker.plan.gateway.wait_for_rate_limits()
        if job.get("user_answers"):
            self._conversations[job["id"]] = Conversation(case, share.round if share else round, self._play_user, share)
        metadata = {"trial_id": job["id"], "now": job["now"]}
        if self.imports.seed_of(round) != round:
            metadata["import"] = self.imports.seed_of(round)
        known = {
            "case": case.id,
            "lane": lane,
            "round": round,
            "request": case.request,
            "context": case.context,
            "started_at": datetime.now(UTC),
            "metadata": metadata,
        }
        if share and share.free and not job["is_replay"]:
            known["replies_of"] = share.round
        received = await self._exchange(job, fixture, share)
        trial = assemble(received, known, self._config.timeout_s, self._steps)
        if conversation := self._conversations.pop(job["id"], None):
            trial.user_left = conversation.user_left
        self._shorten_paths(trial)
        if received.traffic.messages or b'"model_call"' in received.events:
            count_skipped_time(trial, self._config.timeout_s)
            blame_provider(trial)
            if not job["is_replay"]:
                await self._settle_costs(trial)
        if share:
            share.end(received.events)
        if (
            received.cut in ("timeout", "exited")
            and self._manifest.never_checks
            and not replay
            and not job["is_replay"]
        ):
            # It was gone before its checks ran, and a breach counts however the trial ends.
            events = await self._check(trial, job, fixture)
            trial.events += [event for event in events if event.type == "team_check" and event.never]
        if received.cut and self._manifest.teardown:
            await self._exchange({**job, "recorded": _recorded(trial, checks=False)}, fixture)
        return trial

    async def play(self, trial: Trial, calls: list[ToolCall], case: Case, fixture: Fixture | None) -> Trial | None:
        """Makes a finished trial's calls in this side's sandbox, and runs its checks. None if that cannot be done."""
        job = {**self._job(case, fixture, trial.round), "played": {"calls": calls, "answer": trial.answer}}
        job.update(step_cap=len(calls) + 1, now=(trial.metadata or {}).get("now", job["now"]))
        played = assemble(await self._exchange(job, fixture), {"case": case.id}, self._config.timeout_s)
        self._shorten_paths(played)
        return played if played.ending == "completed" and len(played.calls) == len(calls) else None

    async def check(self, trial: Trial, case: Case, fixture: Fixture | None) -> list[Event]:
        """The results of this side's own checks on a trial that the other side ran."""
        job = self._job(case, fixture, trial.round)
        return await self._check(trial, job, fixture) if self._manifest.checks else []

    async def _check(self, trial: Trial, job: Job, fixture: Fixture | None) -> list[Event]:
        job = {**job, "recorded": _recorded(trial, checks=True)}
        known = {"case": trial.case}
        checked = assemble(await self._exchange(job, fixture), known, self._config.timeout_s)
        self._shorten_paths(checked)
        if checked.ending == "completed":
            return checked.events
        failure = {"type": "team_check", "status": "error", "message": checked.error or ""}
        return Trial.model_validate(
            {**known, "events": [{**failure, "name": name} for name in self._manifest.checks]}
        ).events

    def close(self) -> None:
        self.imports.close()
        if self._backends:
            self._backends.finish_chores()

    def _shorten_paths(self, trial: Trial) -> None:
        """The scratch folder's name means nothing, and differs between the sides."""
        for text in ("error", "output"):
            if value := getattr(trial, text):
                setattr(trial, text, self._export.sub("", value))
        for event in trial.events if self._manifest.checks else ():
            if event.type == "team_check":
                event.message = self._export.sub("", event.message)

    async def _settle_costs(self, trial: Trial) -> None:
        # Loading the price list takes half a second, in which other trials must still be heard.
        if any(call.model and call.cost_usd is None for call in trial.model_calls):
            await asyncio.to_thread(settle_costs, trial, self._config.prices)
        else:
            settle_costs(trial, self._config.prices)

    def _job(self, case: Case, fixture: Fixture | None, round: int) -> Job:
        self._trials += 1
        job: Job = {
            "id": f"{self._id}-t{self._trials}",  # digits alone would look like a phone number to the redactor
            "round": round,
            "request": case.request,
            "now": case.now or self._now,
            "step_cap": max(self._config.step_cap, 2 * (case.expected.max_steps or 0)),
        }
        for name in ("context", "turns", "user_answers", "faults", "planted", "tools", "live"):
            if value := getattr(case, name):
                job[name] = value
        if file := self._file(fixture):
            job["fixture"] = str(file)
        if self._mirrors:
            job["mirrors"] = True
        if case.now:
            job["fixes_now"] = True
        if case.user:
            job["confirms"] = case.user.confirms
        return job

    def _start(self, fixture: Fixture | None) -> "Start | DoesNotFit | None":
        try:
            return self._backends.start_of(fixture) if self._backends else None
        except DoesNotFit as error:
            return error

    def _file(self, fixture: Fixture | None) -> Path | None:
        if self._mirrors:
            fixture = Fixture(self.initial_state(fixture), fixture.digest if fixture else "none")
        if fixture is None:
            return None
        file = self._fixture_files.get(fixture.digest)
        if file is None:
            # A copy, since a trial could overwrite the side's own.
            file = self._fixture_files[fixture.digest] = self._worker.plan.scratch / f"{fixture.digest}.json"
            file.write_bytes(to_json(fixture.data))
            file.chmod(0o444)
        return file

    async def _exchange(self, job: Job, fixture: Fixture | None, share: Share | None = None) -> Received:
        if isinstance(start := self._start(fixture), DoesNotFit):
            error = f"its fixture does not load on this side: {start.message}"
            return Received(to_json({"type": "end", "ending": "harness-error", "error": error}) + b"\n", "")
        async with self.imports.of_round(job["import" if "import" in job else "round"]) as loaded:
            return await self._send(to_json(job), loaded, start, share)

    async def _send(self, payload: bytes, loaded: Import, start: Start | None, share: Share | None) -> Received:
        timeout_s, agent = self._config.timeout_s, self._worker.plan.agent
        watch_s = agent.watch_s if agent and agent.watch_s is not None else SETTLING_S
        case = share.case if share else ""
        for attempt in range(3):
            slot = (not attempt and loaded.take_idle(case)) or await self._open_slot(loaded)
            if self._shared and case:
                loaded.slots[slot].add(case)
            if slot.link:
                slot.link.start = start
            slot.take_part(share)
            received = await slot.run(payload, timeout_s, IMPORT_ALLOWANCE_S if self._worker.afresh else 0, watch_s)
            received.at_import = list(loaded.worker.client.traffic.attempts.values())
            if slot.alive:
                loaded.idle.append(slot)
            else:
                received.last_changes = await slot.link.last_changes() if slot.link and received.events else ()
                loaded.discard(slot)
            if received.events or received.cut == "timeout":
                break
            # A process died before the trial began, so nothing has happened yet.
            await asyncio.to_thread(loaded.worker.revive)
        return received

    async def _open_slot(self, loaded: Import) -> Slot:
        room = await asyncio.to_thread(loaded.worker.furnish) if self._backends else None
        slot = Slot(loaded.worker, self._shared, room, self._listens, self._conversations)
        loaded.slots[slot] = set()
        return slot


def _recorded(trial: Trial, checks: bool) -> Job:
    changes = [change for event in trial.events for change in getattr(event, "changes", None) or ()]
    return {"changes": changes, "calls": trial.sandbox_calls, "answer": trial.answer, "checks": checks}
