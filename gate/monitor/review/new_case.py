"""A reviewed trace as a case.

The steps before the first bad one are taken as right, and the label says what is ruled out. What should have happened
instead is never guessed: a person supplies it. The case is refused unless the trace itself fails it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from gate.grade import wording
from gate.grade.consent import action_of
from gate.grade.describe import describe
from gate.grade.spoken.approval import declines_in_words
from gate.grade.trial import grade_trial
from gate.masking.private import PLACEHOLDER, Private
from gate.masking.redact import Redactor
from gate.model.base import Json
from gate.model.case import CallPattern, Case, Expected, Fault, Metadata, User
from gate.model.evidence import Message, ToolCall, Trial
from gate.model.problems import GateError, Problem
from gate.model.tools import Response, Tool
from gate.monitor.review.queue import CORRECT, Label, QueuedTrace
from gate.monitor.review.script import approval, script
from gate.monitor.sampling import is_correction
from gate.sandbox.matchers import matches_listed
from gate.traces.building.spans import EARLIER_REQUESTS
from gate.traces.drafting import literal, recorded_responses
from gate.verdict.failures import overruns

_RULES_OUT_THE_TOOL = ("wrong-tool", "unauthorized-write")
_REPEATS = ("duplicate-write", "blind-retry")
_ASK = "say what should have happened, with --expect-call 'TOOL {\"argument\": 1}' or --expect 'KEY: VALUE'"
_FORMS = {"email": "person{}@example.com", "phone": "+1 202 555 01{:02}", "digits": "9{:04}", "number": "9{:04}"}


def build_case(
    case_id: str, item: QueuedTrace, trial: Trial, tools: Mapping[str, Tool], wanted: Expected, has_model: bool = False
) -> Case:
    """`trial` is anonymised, `tools` declares all that it calls, and `wanted` is what the reviewer expects.

    With `has_model`, a model answers what the conversation did not.
    """
    label = item.label
    assert label
    if not trial.request.strip():
        raise GateError(Problem("the trace does not show the user's request", "capture message content when tracing"))
    cut = label.first_bad_step or len(trial.calls) + 1
    # A right agent may need the later reads too. The later writes followed from the mistake.
    path = [call for call in trial.calls if call.step <= cut or tools[call.tool].effect == "read"]
    expected = _expectations(label, trial, tools, wanted)
    faults, responses = _replies(path, tools)
    for pattern in expected.expected_tool_calls or ():
        if pattern.tool in tools and tools[pattern.tool].effect == "write" and not any(_fits(pattern, c) for c in path):
            responses.setdefault(pattern.tool, []).append(Response(when=pattern.args or {}, returns={"ok": True}))
    origin: dict[str, Json] = {"source": f"{item.source}#{item.id}", "label": label.name}
    case = Case(
        id=case_id,
        request=trial.request,
        context=trial.context,
        now=datetime.fromtimestamp(item.at, UTC).isoformat(timespec="seconds"),
        faults=faults or None,
        tools={name: [each.model_dump(exclude_defaults=True) for each in series] for name, series in responses.items()},
        expected=expected,
        metadata=Metadata(origin="production", capability=item.capability, owner=item.owner, risk=item.risk, **origin),
    )
    _add_user(case, trial, label, cut, tools, has_model)
    if label.name != CORRECT and not (why_it_fails(trial, label, case, tools) or _needs_a_run(wanted)):
        raise GateError(Problem(f"the trace is labelled {label.name}, yet it would pass the new case", _ASK))
    return case


def why_it_fails(trial: Trial, label: Label, case: Case, tools: Mapping[str, Tool]) -> str | None:
    """It must fail by its first bad step already: a case that only trips over a later call would miss the fault."""
    failures = _failures(trial, case, tools)
    if label.first_bad_step and label.name != "loop":
        end = trial.events.index(trial.calls[label.first_bad_step - 1]) + 1
        early = _failures(trial.model_copy(update={"events": trial.events[:end]}), case, tools)
        failures = {rule: message for rule, message in early.items() if rule in failures}
    return next((f"{rule}: {message}" for rule, message in failures.items()), None)


def _failures(trial: Trial, case: Case, tools: Mapping[str, Tool]) -> dict[str, str]:
    failures: dict[str, str] = {}
    grade = grade_trial(trial, case, tools)
    for check in (*grade.checks, *overruns(describe(case, tools), grade).values()):
        if check.status == "fail" and check.name != trial.ending:
            failures.setdefault(check.name, check.message)
    return failures


def _expectations(label: Label, trial: Trial, tools: Mapping[str, Tool], wanted: Expected) -> Expected:
    calls = trial.calls
    bad = calls[label.first_bad_step - 1] if label.first_bad_step else None
    # With no step to go by, nothing in a failed trace is known to be right.
    good = calls[: bad.step - 1] if bad else calls if label.name == CORRECT else []
    took_effect = [call for call in good if call.status != "error"]
    writes = [_pattern(call, tools) for call in took_effect if tools[call.tool].effect == "write"]
    if bad and label.name == "unconfirmed-write":
        if not tools[bad.tool].confirm:
            cure = f"declare {bad.tool} with `confirm: true`; or rule the write out with the label unauthorized-write"
            raise GateError(Problem(f"nothing says that {bad.tool} needs a confirmation", cure))
        if not _declined(trial):
            writes.append(_pattern(bad, tools))

    supplied = wanted.expected_tool_calls or []
    if bad and label.name not in (*_REPEATS, "loop", "unconfirmed-write") and any(_fits(p, bad) for p in supplied):
        raise GateError(Problem(f"step {bad.step} is the fault, and it would meet the expected call", _ASK))
    rightly_used = {call.tool for call in good} | {pattern.tool for pattern in supplied}
    derived = Expected(expected_tool_calls=[p for p in writes if p not in supplied] + supplied)
    if bad and label.name in _RULES_OUT_THE_TOOL and bad.tool not in rightly_used:
        derived.forbidden_tools = [bad.tool]
    if bad and label.name == "loop":
        made = sum(call.tool == bad.tool for call in calls)
        derived.max_calls = {bad.tool: max(1, min(sum(call.tool == bad.tool for call in good) + 1, made - 1))}
    if not derived.expected_tool_calls:
        # Something has to be done, or an agent that does nothing would pass.
        derived.required_tools = [call.tool for call in took_effect if call.status == "ok"][-1:] or None
    says_more = bool(wanted.model_fields_set)
    if not says_more and label.name not in (CORRECT, "loop", "unconfirmed-write", *_RULES_OUT_THE_TOOL, *_REPEATS):
        raise GateError(Problem(f"the label {label.name} says what was wrong, but not what is right", _ASK))
    own = {name: getattr(wanted, name) for name in wanted.model_fields_set - {"expected_tool_calls"}}
    if not derived.expected_tool_calls and wanted.expected_tool_calls is None and _allows_writes(wanted):
        derived.expected_tool_calls = None
    return derived.model_copy(update=own)


def _declined(trial: Trial) -> bool:
    if any(event.type == "confirmation" and not event.approved for event in trial.events):
        return True
    return declines_in_words(trial)


def _allows_writes(wanted: Expected) -> bool:
    return any((wanted.required_tools, wanted.allowed_write_tools, wanted.state, wanted.may_change, wanted.order))


def _needs_a_run(wanted: Expected) -> bool:
    """A trace shows no state, and no judge runs here."""
    return any((wanted.state, wanted.rubric, wanted.expected_outcome, wanted.metrics))


def _replies(path: list[ToolCall], tools: Mapping[str, Tool]) -> tuple[list[Fault], dict[str, list[Response]]]:
    """A reply that never came is replayed as a fault, which a recorded error cannot express."""
    faults, answered = [], []
    counts: Counter[str] = Counter()
    for call in path:
        counts[call.tool] += 1
        if call.status == "unknown" and call.error and tools[call.tool].effect == "write":
            faults.append(Fault(tool=call.tool, call=counts[call.tool], kind="unknown-completion"))
            call = call.model_copy(update={"status": "ok", "error": None, "result": {"ok": True}})
        key = tools[call.tool].idempotency_key
        answered.append(call.model_copy(update={"args": _without(call.args, key)}) if call.args else call)
    return faults, recorded_responses(answered)


def _exchanges(trial: Trial, cut: int) -> list[tuple[str, str]]:
    """What the agent said, and the user then. What the user said after the mistake was a reaction to it."""
    exchanges: list[tuple[str, str]] = []
    question = ""
    for event in trial.events:
        if event.type == "tool_call" and event.step == cut:
            break
        if event.type == "message" and event.role == "agent":
            question = event.text
        elif event.type == "message":
            if cut > len(trial.calls) and is_correction(event.text) and not wording.asks(question):
                break
            exchanges.append((question, event.text))
            question = ""
    return exchanges


def _add_user(case: Case, trial: Trial, label: Label, cut: int, tools: Mapping[str, Tool], has_model: bool) -> None:
    """Where the agent asked nothing, the user's later messages are fixed turns."""
    exchanges, user = _exchanges(trial, cut), User(confirms=not _declined(trial))
    if any(wording.asks(question) for question, _ in exchanges):
        user.replies = script(exchanges, {action_of(name) for name, tool in tools.items() if tool.confirm})
        if has_model:
            said = " / ".join([trial.request, *(say for _, say in exchanges)])
            user.goal = f"You want what you asked for, and know only what you said, in these messages: {said}"
    else:
        case.turns = [say for _, say in exchanges] or None
    if label.name == "unconfirmed-write" and label.first_bad_step and user.confirms:
        user.replies = [*(user.replies or ()), approval(action_of(trial.calls[cut - 1].tool))]
    case.user = None if user == User() else user


def _pattern(call: ToolCall, tools: Mapping[str, Tool]) -> CallPattern:
    args = _without(call.args or {}, tools[call.tool].idempotency_key)
    return CallPattern(tool=call.tool, args={name: literal(value) for name, value in args.items()} or None)


def _without(args: dict[str, Json], key: str | None) -> dict[str, Json]:
    """An idempotency key is new in every run."""
    return {name: value for name, value in args.items() if name != key}


def _fits(pattern: CallPattern, call: ToolCall) -> bool:
    return pattern.tool == call.tool and matches_listed(pattern.args or {}, call.args or {})


class Anonymiser:
    """Puts stand-ins where a trace had personal data, since a case is committed and read by everyone.

    A value gets the same stand-in wherever it appears, so the request still leads to the same calls.
    """

    def __init__(self, trial: Trial, redactor: Redactor, more: Iterable[str] = ()) -> None:
        dropped = [Private("digits" if text.isdecimal() else "private", text) for text in more if text]
        self._redactor = redactor.for_production().knowing(trial, more=dropped)
        self._stand_ins: dict[str, str] = {}

    def json(self, value: Json) -> Json:
        return self._with_stand_ins(self._redactor.json(value))

    def trial(self, trial: Trial) -> Trial:
        """Only what a case needs: no metadata, times or usage."""
        trial = _from_the_start(self._redactor.trial(trial))
        events = [
            self._with_stand_ins(event.model_dump(exclude_none=True, exclude={"started_s", "ended_s"}))
            for event in trial.events
            if event.type in ("tool_call", "confirmation", "message")
        ]
        texts = self._with_stand_ins(trial.model_dump(include={"request", "context", "answer", "error"}))
        return Trial(case=trial.case, events=events, ending=trial.ending, observed=trial.observed, **texts)

    def _with_stand_ins(self, value: Json) -> Json:
        if isinstance(value, str):
            replaced = PLACEHOLDER.sub(self._stand_in, value)
            return int(replaced) if value.startswith("[number:") and replaced.isdecimal() else replaced
        if isinstance(value, dict):
            return {self._with_stand_ins(key): self._with_stand_ins(item) for key, item in value.items()}
        return [self._with_stand_ins(item) for item in value] if isinstance(value, list) else value

    def _stand_in(self, found: re.Match[str]) -> str:
        kind, _, hashed = found[0][1:-1].partition(":")
        return self._stand_ins.setdefault(hashed, _FORMS.get(kind, kind + "{}").format(len(self._stand_ins) + 1))


def _from_the_start(trial: Trial) -> Trial:
    """A trace of the turn that answers a question begins, as a case, where its conversation did."""
    if not (trial.earlier and trial.earlier[0].role == "user" and wording.asks(trial.earlier[-1].text)):
        return trial
    events = [*trial.earlier[1:], Message(role="user", text=trial.request), *trial.events]
    context = {key: value for key, value in (trial.context or {}).items() if key != EARLIER_REQUESTS}
    return trial.model_copy(update={"request": trial.earlier[0].text, "events": events, "context": context or None})
