"""A list of turns as a trial."""

from collections import defaultdict, deque

from gate.model.evidence import Event, Message, ModelCall, ToolCall, Trial
from gate.traces.building.calls import begin_call, end_call, observed_in
from gate.traces.building.messages import Turn


def trial_from_turns(turns: list[Turn]) -> Trial:
    """The request is the user's first message; the answer is the agent's last, unless a call came after it."""
    events: list[Event] = []
    calls: list[ToolCall] = []
    waiting: dict[str, deque[ToolCall]] = defaultdict(deque)
    request: str | None = None
    answer: Message | None = None
    for number, turn in enumerate(turns):
        if turn.role == "agent":
            usage = turn.usage or ModelCall()
            usage.requested_tools = [asked.tool for asked in turn.requests] or None
            events.append(usage)
            if turn.text:
                answer = Message(role="agent", text=turn.text)
                events.append(answer)
        elif turn.role == "user" and turn.text:
            if request is None:
                request = turn.text
            else:
                events.append(Message(role="user", text=turn.text))
        for asked in turn.requests:
            call = begin_call(len(calls) + 1, asked.tool, asked.arguments, number)
            # Ids repeat within a run and may be empty: a reply belongs to the latest turn that used its id.
            same_id = waiting[asked.id or ""]
            if same_id and same_id[0].turn != number:
                same_id.clear()
            same_id.append(call)
            calls.append(call)
            events.append(call)
            if not turn.replies:
                answer = None
        for reply in turn.replies:
            if unanswered := _unanswered(waiting, reply.id):
                end_call(unanswered, reply.content, reply.failed)
    results = not calls or any(call.status == "ok" or call.error for call in calls)
    return Trial(
        case="",
        request=request or "",
        events=[event for event in events if event is not answer],
        answer=answer.text if answer else None,
        observed=observed_in(calls, results=results, answer=True),
    )


def _unanswered(waiting: dict[str, deque[ToolCall]], call_id: str | None) -> ToolCall | None:
    """A reply with no id, or to a call that had none, answers the oldest call that is still open."""
    key = call_id if call_id in waiting else "" if call_id else next(iter(waiting), "")
    if key not in waiting:
        return None
    call = waiting[key].popleft()
    if not waiting[key]:
        del waiting[key]
    return call
