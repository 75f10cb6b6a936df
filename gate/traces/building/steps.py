"""The tool calls of a trace: its tools' spans, checked against what the model's replies asked for.

A call that no span shows is taken from the messages. Where there are signs of a call that shows in neither, the calls
are not known.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from gate.model.base import Json
from gate.model.evidence import ToolCall
from gate.traces.building.calls import begin_call, end_call, final_answer
from gate.traces.building.messages import (
    Reply,
    Request,
    Turn,
    after_last_reply,
    drop_resumed,
    link_replies,
    one_reply,
    since_request,
)
from gate.traces.building.models import SAME_CALL_S
from gate.traces.building.tree import TraceSpan, Tree, overlap
from gate.traces.values import decoded

HANDOFF = "handoff to "
_TRANSFER = "transfer_to_"
_TOOL_LIKE = re.compile(r"(?i)(?:execute_tool|running tool|tools/call|tool(?:[._ ]?call)?)[.: ]+\S|.+\.tool(?:call)?$")
_CLASS_NAME = re.compile(r"[A-Z]\w*Tool")
_MOST_AT_ONCE = 500  # bounds the search for a request's span among those still free
_CLOCKS_DIFFER_S = 0.002  # some formats keep only milliseconds


@dataclass(slots=True)
class Step:
    span: TraceSpan | None = None
    request: Request | None = None
    asked_by: TraceSpan | None = None

    def call(self, number: int) -> ToolCall:
        span, request = self.span, self.request
        if span is None:
            assert request
            call = begin_call(number, request.tool, request.arguments, None)
        else:
            name = request.tool if request and _by_the_models_name(span) else span.name
            call = begin_call(number, name, _arguments(span, request), None)
        if reply := self.reply:
            end_call(call, reply.content, reply.failed)
        return call

    @property
    def reply(self) -> Reply | None:
        """A span tells what the tool did, and a message what the model was told of it."""
        span, told = self.span, self.request and self.request.reply
        if span and span.error:
            return Reply(span.error, failed=True)
        if not span or span.output is None or (told and (span.kind != "tool" or span.output in ("", {}))):
            return told or None
        return _result(span.output)


class Steps:
    def __init__(self, tree: Tree, models: list[TraceSpan], outer: list[TraceSpan]) -> None:
        self._tree, self._models = tree, models
        self.replies = {span: one_reply(tree.said(span)) for span in models}
        self._unread = {span for span in models if not self._is_read(span)}
        self._recover_replies()
        # The turns of this request that came before the first model span: the trace is only a part of the run.
        history = tree.heard(models[0]) if models else max(map(tree.said, outer), key=len, default=[])
        self.earlier = since_request(history)
        if not any(turn.requests for turn in self.earlier):
            self.earlier = []
        drop_resumed([*self.earlier, *self.replies.values()])
        self.steps = [Step(span) for span in _distinct_tools(tree)]
        self._pair()
        self.whole = self._is_whole()
        if any(
            step.request and (not step.span or step.span.kind != "tool" or not step.span.output) for step in self.steps
        ):
            self._link()
        # A framework that traces its tools gives no span to the one that only carries the answer, as nothing ran.
        last = (step for step in self.steps if not step.span and step.asked_by in (None, *models[-1:]))
        self.output = next(filter(None, (final_answer(step.call(0)) for step in last)), None)
        if any(span.kind in ("agent", "tool") for span in tree.spans):
            self.steps = [step for step in self.steps if step.span or final_answer(step.call(0)) is None]
            # Nothing shows whether a call ran that has neither span nor result, or that still waits for approval.
            self.whole &= all(not step.span.paused if step.span else step.reply for step in self.steps)

    def _is_read(self, span: TraceSpan) -> bool:
        reply = self.replies[span]
        return not reply.unread and bool(reply.requests or span.error or (reply.text and not span.asks_for_tools))

    def _recover_replies(self) -> None:
        """A reply that its own span does not show may be in the next request."""
        if not self._unread:
            return
        known = {(each.id, each.tool) for reply in self.replies.values() for each in reply.requests}
        for span, following in zip(self._models, self._models[1:], strict=False):
            if span in self._unread:
                turns = since_request(self._tree.heard(following))
                last = turns[after_last_reply(turns) - 1] if turns else Turn("system")
                asked = {(each.id, each.tool) for each in last.requests}
                if asked and not asked & known and not last.unread:
                    self.replies[span] = last
                    self._unread.remove(span)
                    known |= {each for each in asked if each[0]}

    def _pair(self) -> None:
        asked = [Step(None, each) for turn in self.earlier for each in turn.requests]
        asked += [Step(None, each, span) for span, reply in self.replies.items() for each in reply.requests]
        for each in asked:
            assert each.request
            each.request.arguments = decoded(each.request.arguments)
        free: dict[str, list[Step]] = defaultdict(list)
        for step in self.steps:
            free[_key(step.span.name if step.span else "")].append(step)
        for fits in (_same_call, _same_tool):
            asked = [each for each in asked if not _take(each, free[_key(_tool(each))], fits)]
        if asked:
            others = [step for steps in free.values() for step in steps]
            asked = [each for each in asked if not _take(each, others, _renamed)]
            rest = [span for span in self._tree.spans if span.kind == "other"]
            plain = {tool: [Step(span) for span in rest if _named_after(tool, span)] for tool in set(map(_tool, asked))}
            for each in asked:
                if found := _take(each, plain[_tool(each)], _fits_plain):
                    self.steps.append(found)
                elif not self._is_idle_handoff(each):
                    self.steps.append(each)

    def _is_idle_handoff(self, asked: Step) -> bool:
        """Of the hand-offs that one reply asks for, only one takes place."""
        done = (step.span for step in self.steps if step.span and step.asked_by is asked.asked_by)
        return _tool(asked).startswith(_TRANSFER) and any(map(_is_handoff, done))

    def lacks_a_reply(self, answer: str | None) -> bool:
        """Whether a call or the answer came from a reply that has no span, so that its tokens are missing."""
        if self._unread or not self._models:
            return False
        if any(step.span and step.span.call_id and not step.request for step in self.steps):
            return all(each.id for reply in self.replies.values() for each in reply.requests)
        if answer is None or self.output or self.replies[self._models[-1]].answer:
            return False
        last = [step.call(0) for step in self.steps if step.asked_by is self._models[-1]]
        # Some agents return what their last tool did.
        return bool(last) and not any(final_answer(call) or call.result == decoded(answer) for call in last)

    def _link(self) -> None:
        turns = [*self.earlier]
        for span, reply in self.replies.items():
            if span is not self._models[0]:
                history = self._tree.heard(span)
                turns += history[after_last_reply(history) :]
            turns.append(reply)
        # The run's own output may hold the results that no model was shown.
        told = [turn for span in self._tree.spans if span.kind == "agent" for turn in self._tree.said(span)]
        link_replies([*turns, Turn("tool", replies=[each for turn in told for each in turn.replies if each.id])])

    def _ran_after(self, asking: list[TraceSpan]) -> Iterator[bool]:
        """For each reply that asked for unknown tools, whether one began before the model was called again."""
        tools = sorted(step.span.start or 0 for step in self.steps if step.span)
        models = sorted(span.start or 0 for span in self._models)
        for span in asking:
            start, end = span.start or 0, span.end or span.start or 0
            again = models[bisect_right(models, max(start, end - _CLOCKS_DIFFER_S)) :][:1] or [math.inf]
            until = max(again[0], end + SAME_CALL_S)
            yield bisect_left(tools, start) < bisect_right(tools, until)

    def _is_whole(self) -> bool:
        tree, shown = self._tree, [step.span for step in self.steps if step.span]
        if not all(
            self._ran_after([span for span in self._unread if span.asks_for_tools or self.replies[span].unread])
        ):
            return False
        if self._unread and not any(span.kind == "tool" for span in shown):
            # A framework that traces its agent traces its tools too, but a second call to the model needs a reason.
            return len(self._models) == 1 and any(span.kind == "agent" for span in tree.spans)
        plain = {span.name for span in shown if span.kind != "tool"}
        left = [span for span in tree.spans if span.kind == "other" and (span.name in plain or is_tool_like(span))]
        if left:
            tools = {*shown, *(span for span in tree.spans if span.kind == "tool")}
            around = {each for span in (*tools, *left) for each in tree.above(span)}
            left = [each for each in left if each not in tools and each not in around]
            left = [each for each in left if tools.isdisjoint(tree.above(each))]
        return len(left) <= sum(step.span is None for step in self.steps)


def is_tool_like(span: TraceSpan) -> bool:
    return bool(span.call_id or _TOOL_LIKE.match(span.name))


def _distinct_tools(tree: Tree) -> list[TraceSpan]:
    """One span for each execution. A pause for approval and its resumption are one."""
    kept: list[TraceSpan] = []
    for span in tree.spans:
        if span.kind == "other" and span.name.startswith(HANDOFF):
            span.kind = "tool"
        if span.kind != "tool":
            continue
        if span.name.startswith(HANDOFF):
            span.name = _TRANSFER + re.sub(r"\W", "_", span.name.removeprefix(HANDOFF)).lower()
            span.input, span.output, span.error = {}, span.output or "", None
        span.input, span.output = _unwrapped(span.input), decoded(span.output)
        span.call_id = span.call_id or _result(span.output).id
        owner = tree.owner(span)
        if (
            owner
            and owner.kind == "tool"
            and owner.name == span.name
            and (owner.id == span.parent or _alike(owner, span))
        ):
            twin: TraceSpan | None = owner
        else:
            beside = (each for each in kept[-16:] if each.convention != span.convention and each.name == span.name)
            twin = next((each for each in beside if overlap(each, span) and _alike(each, span)), None)
            if twin:
                twin.convention = span.convention  # so that it stands for no second span of that library
        if twin:
            twin.input = twin.input if isinstance(twin.input, dict) or span.input is None else span.input
            twin.output = span.output if twin.output is None else twin.output
            twin.call_id, twin.paused = twin.call_id or span.call_id, twin.paused or span.paused
        else:
            kept.append(span)
    for span in [span for span in kept if span.paused]:
        if any(each.name == span.name and _alike(span, each) for each in kept[kept.index(span) + 1 :]):
            kept.remove(span)
    return kept


def _alike(one: TraceSpan, other: TraceSpan) -> bool:
    if one.call_id and other.call_id:
        return one.call_id == other.call_id
    return not (isinstance(one.input, dict) and isinstance(other.input, dict)) or one.input == other.input


def _take(asked: Step, steps: list[Step], fits: Callable[[Request, TraceSpan], bool]) -> Step | None:
    assert asked.request
    for index, step in enumerate(islice(steps, _MOST_AT_ONCE)):
        if step.span and _after(asked.asked_by, step.span) and fits(asked.request, step.span):
            step.request, step.asked_by = asked.request, asked.asked_by
            return steps.pop(index)
    return None


def _after(model: TraceSpan | None, span: TraceSpan) -> bool:
    return not (model and model.start and span.start) or span.start >= model.start - _CLOCKS_DIFFER_S


def _same_call(request: Request, span: TraceSpan) -> bool:
    return request.id == span.call_id if request.id and span.call_id else request.arguments == span.input


def _same_tool(request: Request, span: TraceSpan) -> bool:
    return not (request.id and span.call_id and span.input and request.arguments != span.input)


def _renamed(request: Request, span: TraceSpan) -> bool:
    """The span has the name of the tool's class, or one of the two has its server's name in front."""
    if request.id and span.call_id:
        return request.id == span.call_id
    short, long = sorted((_key(request.tool), _key(span.name)), key=len)
    is_prefixed = long.endswith(short) and long.removesuffix(short).endswith("_")
    return _is_handoff(span) or (is_prefixed and (span.input is None or _same_call(request, span)))


def _is_handoff(span: TraceSpan) -> bool:
    return span.name.startswith(_TRANSFER) and span.input == {}


def _named_after(tool: str, span: TraceSpan) -> bool:
    name = span.name.removesuffix(".tool")
    return name.endswith(tool) and name.removesuffix(tool)[-1:] in ("", " ", ".", ":", "/")


def _fits_plain(request: Request, span: TraceSpan) -> bool:
    """Parallel calls may begin in any order, so one whose input shows other values is another's."""
    own, asked = decoded(span.input), request.arguments
    return not (isinstance(own, dict) and isinstance(asked, dict) and own.keys() == asked.keys()) or own == asked


def _tool(step: Step) -> str:
    return step.request.tool if step.request else ""


@lru_cache(maxsize=1024)
def _key(name: str) -> str:
    return re.sub(r"\W", "_", name.lower())


def _by_the_models_name(span: TraceSpan) -> bool:
    return span.kind != "tool" or _is_handoff(span) or bool(_CLASS_NAME.fullmatch(span.name))


def _unwrapped(arguments: Json) -> Json:
    """Tracers that decorate a function log how it was called. Positional values have no names, so they stay wrapped."""
    arguments = decoded(arguments)
    if not isinstance(arguments, dict):
        return arguments
    if "input_str" in arguments and "kwargs" in arguments:
        return arguments.get("inputs") or decoded(arguments["input_str"])
    if not _is_wrapped(arguments) or len(given := arguments["args"]) > 1:
        return arguments
    if given and not (isinstance(given[0], dict) and not arguments["kwargs"]):
        return arguments
    return given[0] if given else arguments["kwargs"]


def _is_wrapped(arguments: dict[str, Json]) -> bool:
    return isinstance(arguments.get("args"), list) and isinstance(arguments.get("kwargs"), dict)


def _arguments(span: TraceSpan, request: Request | None) -> Json:
    """Those with which the tool ran, which a hook may have changed. Where they do not show, those that were asked."""
    own, asked = span.input, request and request.arguments
    is_named = isinstance(own, dict) and not _is_wrapped(own)
    if isinstance(asked, dict):
        return own if span.kind == "tool" and is_named and own and asked not in own.values() else asked
    return own if is_named or (isinstance(own, str) and own != "__REDACTED__") else None


def _result(output: Json) -> Reply:
    """LangChain's tools return a message, which each tracer wraps in its own way."""
    message = output
    while isinstance(message, dict):
        if "tool_call_id" in message and "content" in message:
            return Reply(message["content"], message["tool_call_id"], message.get("status") == "error" or None)
        if message.keys() == {"output", "kwargs"}:
            message = output = message["output"]
        else:
            message = message.get("kwargs") or message.get("data")
    return Reply(output)
