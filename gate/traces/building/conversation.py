"""A list of turns as a trial."""

import re

from gate.model.base import Json
from gate.model.evidence import Event, Message, ModelCall, ToolCall, Trial
from gate.traces.building.calls import begin_call, end_call, final_answer, observed_in
from gate.traces.building.messages import Turn, drop_resumed, link_replies

_FAREWELL = re.compile(r"(?is).*###[\w-]+###\s*|[^?]{0,40}\b(?:thanks|thank you|(?:good)?bye)\b[^?]{0,20}")


def trial_from_turns(turns: list[Turn], total: ModelCall | None = None, *, finished: bool = False) -> Trial:
    """The request is the user's first message; the answer is the agent's last, unless a call came after it.

    `total` has figures for the whole run. The first model call carries them, and the others add nothing.
    `finished` is for a harness that writes its record when the run is over, on whatever turn that was.
    """
    rest: dict[str, Json] = {}
    if total:
        rest = {
            name: 0 if name != "model" else value
            for name, value in vars(total).items()
            if value is not None and name != "type"
        }
        for number, turn in enumerate(turn for turn in turns if turn.role == "agent"):
            turn.usage = None if number else total
    drop_resumed(turns)
    whole = link_replies(turns) and not any(turn.unread for turn in turns)
    events: list[Event] = []
    calls: list[ToolCall] = []
    request: str | None = None
    last: Message | None = None
    latest = Turn("agent")
    for number, turn in enumerate(turns):
        if turn.role == "agent":
            requested = [asked.tool for asked in turn.requests] or None
            events.append(reply := turn.usage or ModelCall(**rest))
            reply.requested_tools, reply.billed_tools = requested, turn.billed_tools
            if turn.text:
                events.append(last := Message(role="agent", text=turn.text))
            latest = turn
        elif turn.role == "user" and turn.text:
            if request is None:
                request = turn.text
            else:
                events.append(Message(role="user", text=turn.text))
        for asked in turn.requests:
            together = None if turn.replies else number  # a provider runs its own tools one by one
            calls.append(call := begin_call(len(calls) + 1, asked.tool, asked.arguments, together))
            events.append(call)
            if asked.reply:
                end_call(call, asked.reply.content, asked.reply.failed)
        if turn.closing:
            events.append(last := Message(role="agent", text=turn.closing))
        elif turn.requests or turn.unread:
            last = None
    replies = [event for event in events if event.type == "model_call"]
    if not any(reply.input_tokens or reply.output_tokens for reply in replies):
        for reply in replies:  # zeros throughout are a server's way to say that it did not count
            reply.input_tokens = reply.output_tokens = None
    for turn in turns:
        if turn.usage and turn.usage.input_tokens == 0 and not turn.scripted:  # no model is asked with no input
            turn.usage.undercounted = True
    answer = last.text if last else final_answer(calls[-1]) if calls else None
    ended = not latest.unread and all(asked.reply for asked in latest.requests)  # and was not cut off
    if answer is not None and not last and calls[-1].status == "unknown":
        calls[-1].status = "ok"  # the tool only carries the answer, so nothing replies to it
    results = all(call.status == "ok" or call.error for call in calls)
    return Trial(
        case="",
        request=request or "",
        events=[event for event in events if event is not last],
        answer=answer,
        observed=observed_in(calls, results=results, answer=ended or answer is not None, whole=whole),
        cut_off=(not finished and _awaits_the_agent(turns, latest, answer)) or None,
    )


def _awaits_the_agent(turns: list[Turn], latest: Turn, answer: str | None) -> bool:
    """Whether a call, a result or a request comes last. A hand-over or a farewell needs no reply."""
    if latest.requests and answer is None:
        return not all(asked.reply and asked.tool.startswith("transfer_to_") for asked in latest.requests)
    return bool(turns and turns[-1].role == "user" and turns[-1].text and not _FAREWELL.fullmatch(turns[-1].text))
