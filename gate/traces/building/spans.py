"""A tree of spans, from any tracing library, as a trial. A step is one execution, those of sub-agents included."""

import math
from collections import defaultdict

from gate.model.evidence import Event, Message, ModelCall, ToolCall, Trial
from gate.model.tools import CallError
from gate.traces.building.calls import final_answer, observed_in
from gate.traces.building.losses import possible_losses
from gate.traces.building.messages import Turn
from gate.traces.building.models import SAME_CALL_S, SHORTEST_CALL_S, distinct_models
from gate.traces.building.steps import Step, Steps, is_tool_like
from gate.traces.building.tree import TraceSpan, Tree
from gate.traces.values import moment

EARLIER_REQUESTS = "earlier_requests"


def trial_from_spans(trace_id: str, spans: list[TraceSpan]) -> list[Trial]:
    """Gives nothing for a trace in which no agent, model or tool took part."""
    if all(span.kind == "other" and not is_tool_like(span) for span in spans):
        return []
    tree = Tree(spans)
    spans = tree.spans
    roots = [span for span in spans if span.parent not in tree.by_id] or spans[:1]
    models = distinct_models(tree)
    outer = _enclosing(spans, [*models, *(span for span in spans if span.kind == "tool")])
    found = Steps(tree, models, outer)
    origin = min((span.start for span in spans if span.start), default=None)
    events = _events(tree, found, origin)
    calls = [event for event in events if event.type == "tool_call"]

    heard = next(filter(None, (_user_texts(tree.heard(span)) for span in (*outer, *models))), [])
    answer = _answer(tree, outer, found, calls)
    if found.lacks_a_reply(answer):
        events.append(ModelCall())
    trial = Trial(case="", request=heard[-1] if heard else "", events=events, answer=answer, trace_id=trace_id)
    lost = possible_losses(tree, found)
    if lost.tokens:
        trial.model_calls[-1].undercounted = True
    whole = found.whole and not lost.calls
    results = all(map(_shows_result, found.steps))
    trial.observed = observed_in(calls, results=results, answer=answer is not None, whole=whole)
    if not whole and not calls:
        trial.observed = tuple(name for name in trial.observed if name == "answer")
    if len(heard) > 1:  # one turn of a longer conversation
        trial.context = {EARLIER_REQUESTS: heard[:-1]}
    before = (_before(trial.request, tree.heard(span)) for span in (*outer, *models[:1]))
    trial.earlier = next(filter(None, before), None)

    ended = max((span.end for span in spans if span.end), default=None)
    trial.started_at = moment(origin)
    trial.latency_s = round(ended - origin, 6) if origin and ended and ended >= origin else None
    trial.metadata = {key: value for span in (*reversed(spans), *roots) for key, value in span.metadata.items()}
    if failure := next((span.error for span in roots if span.error and span.kind != "tool"), None):
        trial.ending = "provider-error" if models and models[-1].error else "raised"
        trial.error = failure
    else:
        trial.cut_off = _is_cut_off(roots, found, answer) or None
    return [trial]


def _is_cut_off(roots: list[TraceSpan], found: Steps, answer: str | None) -> bool:
    """Its agent's span is still open, or it stops at a call and no span shows that the run ended there."""
    if any(root.kind == "agent" and root.start and not root.end and not root.output for root in roots):
        return True
    if answer is not None or not found.steps:
        return False
    tools = [step.span for step in found.steps if step.span]
    closed = [root.end for root in _enclosing(roots, [*found.replies, *tools]) if root.end and root not in tools]
    last = max(found.replies, key=lambda span: span.start or 0, default=None)
    if last is None:  # its models are not traced, so only a lost parent is a sign
        return not closed and any(root.parent for root in roots)
    asks = found.replies[last].requests or last.asks_for_tools
    if not asks and all((span.start or 0) <= (last.start or 0) for span in tools):
        return False
    done = max(span.end or span.start or 0 for span in (last, *tools))
    return not (closed and -SAME_CALL_S <= max(closed) - done <= SHORTEST_CALL_S)


def _events(tree: Tree, found: Steps, origin: float | None) -> list[Event]:
    """In the order in which they began. A call with no span of its own follows the reply that asked for it."""
    shown = {step.span: step for step in found.steps if step.span}
    unshown: dict[TraceSpan | None, list[Step]] = defaultdict(list)
    for step in (step for step in found.steps if not step.span):
        unshown[step.asked_by].append(step)
    events: list[Event] = []
    for turn in (turn for turn in found.earlier if turn.role == "agent"):
        if found.replies:  # its tokens are not known, so neither is the run's total
            events.append(_model_call(ModelCall(), turn, None))
        events += [step.call(0) for step in unshown[None] if any(step.request is each for each in turn.requests)]
    for span in tree.spans:
        event: ModelCall | ToolCall
        if span in found.replies:
            event = _model_call(span.usage or ModelCall(), found.replies[span], span.error)
        elif span in shown:
            event = shown[span].call(0)
        else:
            continue
        if origin and span.start:
            event.started_s = round(span.start - origin, 6)
            event.ended_s = round(span.end - origin, 6) if span.end else None
        events += [event, *(step.call(0) for step in unshown.get(span, ()))]
    _number(events)
    if not found.replies:
        events += [span.usage for span in tree.spans if span.usage and span.usage.input_tokens][:1]
    return events


def _shows_result(step: Step) -> bool:
    span = step.span
    return bool((span and (span.output is not None or span.error or span.end is None)) or step.reply)


def _enclosing(spans: list[TraceSpan], work: list[TraceSpan]) -> list[TraceSpan]:
    """The spans around all the work, outermost first. Only these can hold the run's own request and answer."""
    begun = min((span.start for span in work if span.start), default=math.inf) + SAME_CALL_S
    ended = max((span.start for span in work if span.start), default=0)
    around = (span for span in spans if span.kind in ("agent", "other"))
    return [span for span in around if (span.start or 0) <= begun and (span.end or math.inf) >= ended]


def _user_texts(turns: list[Turn]) -> list[str]:
    return [turn.text for turn in turns if turn.role == "user" and turn.text]


def _before(request: str, turns: list[Turn]) -> list[Message]:
    asked = max((place for place, turn in enumerate(turns) if turn.text == request), default=0)
    spoken = (turn for turn in turns[:asked] if turn.text)
    return [Message(role=turn.role, text=turn.text) for turn in spoken if turn.role == "user" or turn.role == "agent"]


def _model_call(call: ModelCall, reply: Turn, error: str | None) -> ModelCall:
    call.requested_tools = [request.tool for request in reply.requests] or None
    call.billed_tools = reply.billed_tools
    if error:
        call.error = CallError(message=error)
    return call


def _number(events: list[Event]) -> None:
    """Calls share a turn if one model reply asked for them, or if they ran at the same time."""
    step, turn, busy_until = 0, 0, -1.0
    asked: list[str] = []
    from_this_reply = False
    for event in events:
        if event.type == "model_call":
            asked, from_this_reply = list(event.requested_tools or ()), False
        elif event.type == "tool_call":
            overlaps = event.started_s is not None and event.ended_s is not None and event.started_s < busy_until
            step, turn = step + 1, turn + (not (from_this_reply and (event.tool in asked or overlaps)))
            event.step, event.turn, from_this_reply, busy_until = step, turn, True, event.ended_s or -1.0
            if event.tool in asked:
                asked.remove(event.tool)


def _answer(tree: Tree, outer: list[TraceSpan], found: Steps, calls: list[ToolCall]) -> str | None:
    """What an outer span returned; or else what the last model reply said, or gave to a final tool."""
    for span in outer:
        if (turns := tree.said(span)) and turns[-1].answer:
            return turns[-1].answer
    last = max(reversed(found.replies), key=lambda span: span.end or 0, default=None)
    if last and found.replies[last].answer and not last.asks_for_tools:
        goes_on = any(step.span and last.end and (step.span.start or 0) > last.end for step in found.steps)
        return (final_answer(calls[-1]) if goes_on else None) or found.replies[last].answer
    return found.output or (final_answer(calls[-1]) if calls else None)
