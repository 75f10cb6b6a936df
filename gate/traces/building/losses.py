"""What a trace may have lost, where spans were dropped on their way to the export.

Pairing finds a lost tool's span by the reply that asked for it. A reply that was lost with its tools shows only in
later requests, or as time in which nothing is seen at work.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gate.traces.building.messages import Turn, since_request
from gate.traces.building.models import SHORTEST_CALL_S
from gate.traces.building.steps import Steps
from gate.traces.building.tree import TraceSpan, Tree


class Losses(NamedTuple):
    calls: bool = False
    tokens: bool = False


def possible_losses(tree: Tree, found: Steps) -> Losses:
    """Many exports leave out only a framework's own spans, so the messages and the times may show that all is there."""
    missing = {span.parent for span in tree.spans if span.parent and span.parent not in tree.by_id}
    # One is a remote parent. A run that resumed after a pause has another.
    has_dropped = len(missing) > 1 + any(span.paused for span in tree.spans)
    if not found.replies:
        return Losses(calls=has_dropped)
    asked = _tools([*found.earlier, *found.replies.values()])
    shown = asked | Counter(step.call(0).tool for step in found.steps)
    told = [_tools(since_request(tree.heard(span))) for span in found.replies]
    gaps = list(_gaps(tree, found, trusts_others=not has_dropped))
    if has_dropped:
        last = list(found.replies)[-1]
        retells_all = bool(_requests(tree, last) and found.replies[last].answer) and told[-1] == shown
        is_silent = any(not (reply.requests or reply.text or span.error) for span, reply in found.replies.items())
        doubt = Losses(calls=bool(gaps or is_silent) and not retells_all, tokens=bool(gaps))
    else:
        is_open = not all(_is_explained(tree, found, *gap) for gap in gaps)
        doubt = Losses(is_open, is_open)
    return Losses(
        calls=doubt.calls or any(each - shown for each in told),
        tokens=doubt.tokens or any(each - asked for each in told),
    )


def _tools(turns: Iterable[Turn]) -> Counter[str]:
    """LangGraph's supervisor writes a hand-back into the history, which no model asked for."""
    requests = (each for turn in turns for each in turn.requests if not each.needs_approval)
    return Counter(each.tool for each in requests if not each.tool.startswith("transfer_back_to_"))


def _requests(tree: Tree, span: TraceSpan) -> set[str]:
    return {turn.text for turn in tree.heard(span) if turn.role == "user" and turn.text}


def _gaps(tree: Tree, found: Steps, *, trusts_others: bool) -> Iterator[tuple[float, TraceSpan | None]]:
    """Each stretch that is long enough for a call to a model: when it began, and the work that ended it."""
    delegating = {each for span in found.replies for each in tree.above(span)}
    work = {*found.replies, *(step.span for step in found.steps if step.span and step.span not in delegating)}
    if trusts_others:  # such as a retriever's, but not a graph's node that has lost what it held
        holders = {each.name for span in work for each in tree.above(span)}
        others = (span for span in tree.spans if span.kind == "other" and span.name not in holders)
        work |= {span for span in others if span.parent in tree.by_id and not _surrounds(span, found.replies)}
    busy_until = min((span.start for span in tree.spans if span.start), default=0)
    for span in (span for span in tree.spans if span in work):
        if not span.start and trusts_others:
            continue
        if not span.start or span.start - busy_until > SHORTEST_CALL_S:
            yield busy_until, span
        busy_until = max(busy_until, span.end or span.start or 0)
    if max(span.end or 0 for span in tree.spans) - busy_until > SHORTEST_CALL_S:
        yield busy_until, None


def _surrounds(span: TraceSpan, models: Iterable[TraceSpan]) -> bool:
    return any((span.start or 0) <= (each.start or 0) and (each.end or 0) <= (span.end or 0) for each in models)


def _is_explained(tree: Tree, found: Steps, since: float, following: TraceSpan | None) -> bool:
    """Whether the messages show that the run went on from where it stood, with no round in between."""
    before = [span for span in found.replies if (span.start or 0) <= since]
    after = [span for span in found.replies if (span.start or 0) > since]
    asking = {step.asked_by for step in found.steps if following and step.span is following}
    if not asking.isdisjoint(before):
        return True
    if not after:  # all that may follow an answer is tidying up. A run that has none is cut off
        return not any(step.span and (step.span.start or 0) > since for step in found.steps)
    if not before:
        return bool(_requests(tree, after[0]))
    requests = {text for span in before for text in _requests(tree, span)}
    if any(requests & _requests(tree, span) for span in after):
        return True
    # Where the provider keeps the conversation, a request holds only the results of the last reply's calls.
    answered = {reply.id for turn in tree.heard(after[0]) for reply in turn.replies if reply.id}
    return bool(answered) and answered <= {each.id for span in before for each in found.replies[span].requests}
