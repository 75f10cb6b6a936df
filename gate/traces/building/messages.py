"""One shape for the messages of OpenAI, Anthropic, Gemini, Bedrock, LangChain, Vercel and OpenTelemetry.

Text is taken only from the kinds of part that a user is shown, so a model's hidden reasoning never gets past here.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from gate.model.base import Json
from gate.model.evidence import ModelCall
from gate.model.judging import without_reasoning
from gate.providers.api import Api
from gate.providers.apis.responses import Responses
from gate.traces.building.usage import model_call
from gate.traces.values import as_text, decoded, first, mapping

Role = Literal["user", "agent", "tool", "system"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "aimessagechunk"), "agent"),
    **dict.fromkeys(("tool", "function"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_SHOWN_PARTS = (None, "text", "input_text", "output_text", "refusal")
_CALL_PARTS = {"tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "tool-call", "server_tool_call"}
_CALL_PARTS |= {"function_call", "function"}
_RESULT_PARTS = ("tool_result", "tool-result", "tool-error", "tool_call_response")
_APPROVALS = ("_approval_request", "_approval_response")
_RESPONSES_ITEMS = ("_call", "_call_output", "reasoning", "item_reference", "mcp_list_tools", "compaction", *_APPROVALS)
_CALL_ID = ("tool_call_id", "call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
_ASKS_FOR_TOOLS = re.compile(r"(?i)tool.?(?:calls?|use)|function.?call")
# Calls that a library logged as the text of a reply.
_CALL_AS_TEXT = re.compile(r"<tool_call>|<function=|<function_calls>|\[TOOL_CALLS]|^\[?\w*(?:ToolCall|ToolUse)\w*\(")
_CALL_REPR = re.compile(
    r"ResponseFunctionToolCall\(arguments=('(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"), call_id='([^']*)', name='([^']*)'"
)
_MCP_RESULT = {"content", "isError", "is_error", "structuredContent", "structured_content", "meta", "_meta"}


@dataclass(slots=True)
class Reply:
    content: Json
    id: str | None = None
    failed: bool | None = None  # None where the format has no such flag
    tool: str | None = None


@dataclass(slots=True)
class Request:
    tool: str
    arguments: Json
    id: str | None = None
    reply: Reply | None = None  # set by `link_replies`
    needs_approval: bool = False  # the provider lists it again if it runs
    fee: str | None = None  # the name under which the provider may charge for it


@dataclass(slots=True)
class Turn:
    role: Role
    text: str = ""
    requests: list[Request] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    usage: ModelCall | None = None
    closing: str = ""  # what it went on to say after the tools that the provider ran
    unread: bool = False  # it has signs of a call that could not be read
    scripted: bool = False  # no model wrote it

    def say(self, text: str, joint: str = "\n") -> None:
        if text and self.replies and self.requests:
            self.closing = f"{self.closing}{joint}{text}" if self.closing else text
        elif text:
            self.text = f"{self.text}{joint}{text}" if self.text else text

    def ask(self, *requests: Request) -> None:
        if requests and self.closing:
            self.text, self.closing = f"{self.text}\n{self.closing}".lstrip(), ""
        self.requests += requests

    @property
    def billed_tools(self) -> dict[str, int] | None:
        return dict(Counter(each.fee for each in self.requests if each.fee)) or None

    @property
    def answer(self) -> str:
        return "" if self.unread or self.role != "agent" else self.closing if self.requests else self.text


def is_message(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    if "role" in value:
        return True
    kind = str(value.get("type"))
    return (
        kind.endswith(_RESPONSES_ITEMS)
        or (kind.lower() in _ROLES and ("content" in value or "data" in value))
        or (kind == "constructor" and "kwargs" in value)
    )


def read_turns(messages: list[Json]) -> list[Turn]:
    turns: list[Turn] = []
    for message in messages:
        turn = read_turn(message)
        # Responses lists one reply's text and each of its calls as items of their own.
        if turns and turns[-1].role == turn.role == "agent" and "role" not in message and "call_id" in message:
            turns[-1].ask(*turn.requests)
        elif turn.role != "system":
            turns.append(turn)
    return turns


def read_turn(message: dict[str, Json]) -> Turn:
    kind = str(message.get("type", ""))
    if kind == "constructor":
        return read_turn({"type": message["id"][-1].removesuffix("Message"), **message["kwargs"]})
    if "role" not in message and kind.endswith(_RESPONSES_ITEMS):
        return _responses_item(message, kind)
    if isinstance(message.get("data"), dict):
        message = message["data"]
    name = str(message.get("role") or kind)
    role = _ROLES.get(name.lower())
    if role is None:
        raise ValueError(f"a message has the role {name[:40]!r}, which is not user, assistant, tool or system")
    content = first(message, "content", "parts", "refusal")
    if role == "tool" and "parts" not in message and not _holds_results(content):
        return _tool_message(message, content)
    turn = Turn(role)
    if role == "agent" and isinstance(content, str) and content.startswith("[{") and _holds_calls(decoded(content)):
        content = decoded(content)
    for part in content if isinstance(content, list) else () if content is None else (content,):
        _read_part(part, turn)
    if role == "agent":
        if turn.text or turn.closing:
            turn.text, turn.closing = without_reasoning(turn.text), without_reasoning(turn.closing)
        # LangChain repeats in `tool_calls` what Anthropic put in the content, but for the provider's own tools.
        if listed := [_request(call) for call in _listed_calls(message)]:
            if turn.replies:
                hosted = {reply.id for reply in turn.replies} - {request.id for request in listed}
                listed[:0] = [request for request in turn.requests if request.id in hosted]
            turn.requests = listed
        turn.unread |= bool(message.get("toolInvocations"))  # a Vercel chat's own state
        if usage := message.get("usage_metadata"):  # LangChain keeps it with each reply
            turn.usage = model_call(first(mapping(message.get("response_metadata")), "model_name", "model"), usage)
        if not turn.requests:
            stopped_for = first(message, "finish_reason", "stop_reason")
            turn.unread |= asks_for_tools(stopped_for) or bool(_CALL_AS_TEXT.search(turn.text))
    return turn


def asks_for_tools(finish_reason: Json) -> bool:
    return bool(finish_reason and _ASKS_FOR_TOOLS.search(str(finish_reason)))


def one_reply(turns: list[Turn]) -> Turn:
    """The items of one reply of a model, as one turn."""
    reply = Turn("agent")
    for turn in turns:
        reply.say(turn.text)
        reply.ask(*turn.requests)
        reply.replies += turn.replies
        reply.say(turn.closing)
        reply.unread |= turn.unread
    return reply


def add_calls(turn: Turn, api: Api) -> Turn:
    """Those that a provider's own reader has found."""
    turn.requests += [Request(each.tool, each.args, each.id, fee=each.fee) for each in api.requests.values()]
    turn.replies += [Reply(each.content, each.id, each.failed) for each in api.results]
    return turn


def approval_request(item: dict[str, Json]) -> Request | None:
    """What a model wants of a provider's MCP server, where a person has to agree first."""
    if item.get("type") != "mcp_approval_request":
        return None
    request = _request(item)
    request.needs_approval = True
    return request


def drop_resumed(turns: list[Turn]) -> None:
    """A request for approval and the call that follows it are one step."""
    waiting: list[tuple[Turn, Request]] = []
    for turn in turns:
        for request in turn.requests:
            if request.needs_approval:
                waiting.append((turn, request))
                continue
            for place, (asker, asked) in reversed(list(enumerate(waiting))):
                if asked.tool == request.tool and decoded(asked.arguments) == decoded(request.arguments):
                    asker.requests = [each for each in asker.requests if each is not asked]
                    del waiting[place]
                    break


def link_replies(turns: list[Turn]) -> bool:
    """Gives each request its reply, and says whether every reply had a request.

    Ids repeat within a run and may be missing. So a reply goes by its id, then by its tool's name, then by order, and
    always to the latest turn that fits.
    """
    waiting: list[list[Request]] = []
    whole = True
    for turn in turns:
        if turn.requests:
            waiting.append(turn.requests.copy())
        for reply in turn.replies:
            for requests in reversed(waiting):
                if (place := _answered_by(reply, requests)) is not None:
                    requests.pop(place).reply = reply
                    break
            else:
                whole = False
            while waiting and not waiting[-1]:
                waiting.pop()
    return whole


def _answered_by(reply: Reply, requests: list[Request]) -> int | None:
    oldest = None
    for place, request in enumerate(requests):
        if request.id == reply.id or not (request.id and reply.id):
            if reply.tool in (None, request.tool):
                return place
            oldest = place if oldest is None else oldest
    return oldest


def since_request(history: list[Turn]) -> list[Turn]:
    """What the agent and its tools have done since the user last spoke."""
    asked = (index + 1 for index, turn in enumerate(history) if turn.role == "user" and turn.text and not turn.replies)
    return history[max(asked, default=0) :]


def after_last_reply(history: list[Turn]) -> int:
    """Where the new turns begin, in a request that repeats the history."""
    return max((index + 1 for index, turn in enumerate(history) if turn.role == "agent"), default=0)


def turns_in(payload: Json, role: Role) -> list[Turn]:
    """The messages in a span's input or output, whichever library wrapped them. Bare text is spoken by `role`."""
    payload = decoded(payload)
    if isinstance(payload, str):
        if payload.startswith(('{"', '[{"')) or payload == "__REDACTED__":  # cut short, or withheld
            return []
        return [read_turn({"role": role, "content": payload})]
    if isinstance(payload, list):
        if all(map(is_message, payload)):
            return read_turns(payload)
        if role == "agent" and _holds_calls(payload):
            return [read_turn({"role": role, "content": payload})]
        return turns_in(payload[0], role) if isinstance(payload[0], list | dict) else []
    if not isinstance(payload, dict):
        return []
    if is_message(payload):
        return read_turns([payload])
    if isinstance(content := payload.get("content"), list | str) or "parts" in payload or "tool_calls" in payload:
        return [read_turn({**payload, "role": role})]
    wrappers = ("messages", "contents", "choices", "candidates", "generations", "message", "inputs", "outputs")
    own = (
        ("input", "question", "query", "prompt", "request", "task")
        if role == "user"
        else ("output", "answer", "result")
    )
    inner = first(payload, *wrappers, *own, "response" if role == "agent" else "user_input", "text")
    return turns_in(content if inner is None else inner, role)


def plain_result(content: Json) -> Json:
    """What a tool returned, without the text blocks and JSON strings that carried it."""
    if isinstance(content, dict) and "content" in content and content.keys() <= _MCP_RESULT:
        content = content["content"] or first(content, "structuredContent", "structured_content", "content")
    if content and isinstance(content, list) and all(map(_is_text_block, content)):
        return decoded("\n".join(as_text(mapping(part).get("text", "")) for part in content))
    return content


def _is_text_block(part: Json) -> bool:
    return isinstance(part, dict) and (part.get("type") in ("text", "input_text") or part.keys() == {"text"})


def _holds_results(content: Json) -> bool:
    if not isinstance(content, list):
        return False
    return any(
        isinstance(part, dict) and ("toolResult" in part or part.get("type") in _RESULT_PARTS) for part in content
    )


def _holds_calls(content: Json) -> bool:
    return isinstance(content, list) and any(isinstance(part, dict) and _is_call(part) for part in content)


def _is_call(part: dict[str, Json]) -> bool:
    return str(part.get("type")) in _CALL_PARTS or "toolUse" in part or ("toolName" in part and "type" not in part)


def _tool_message(message: dict[str, Json], content: Json) -> Turn:
    call_id = first(message, *_CALL_ID)
    if call_id is None and isinstance(content, dict) and content.keys() & {"function", "input_schema"}:
        return Turn("system")  # Langfuse lists the tools on offer as messages
    failed = True if message.get("status") == "error" or message.get("isError") or message.get("is_error") else None
    if "error" in message:
        failed = failed or bool(message["error"])
        content = message["error"] if failed and isinstance(message["error"], str) else content
    return Turn("tool", replies=[Reply(content, call_id, failed, first(message, "name", "tool_name", "function"))])


def _read_part(part: Json, turn: Turn) -> None:
    if not isinstance(part, dict):
        _read_text("" if part is None else as_text(part), turn, "\n")
        return
    kind = part.get("type")
    if _is_call(part):
        turn.ask(request := _request(part.get("toolUse") or part))
        if kind == "mcp_tool_use":
            request.fee = "mcp"
        elif str(kind).startswith("server_") or part.get("providerExecuted"):
            request.fee = request.tool
        if "result" in part:  # Inspect keeps both ends of a provider's own tool in one part
            turn.replies.append(Reply(part.get("error") or part["result"], request.id, bool(part.get("error"))))
    elif call := first(part, "function_call", "functionCall"):
        turn.ask(_request(call))
    elif code := first(part, "executable_code", "executableCode"):
        turn.ask(Request("code_execution", {"code": code.get("code")}, fee="code_execution"))
    elif ran := first(part, "code_execution_result", "codeExecutionResult"):
        turn.replies.append(Reply(ran.get("output"), None, ran.get("outcome") != "OUTCOME_OK", "code_execution"))
    elif reply := first(part, "function_response", "functionResponse", "toolResult"):
        turn.replies.append(_reply(reply))
    elif str(kind).endswith(_RESULT_PARTS):
        turn.replies.append(_reply(part))
    elif (str(kind).endswith("_call") and "id" in part) or str(kind).endswith(_APPROVALS):
        item = _responses_item(part, str(kind))
        turn.ask(*item.requests)
        turn.replies += item.replies
    elif kind in _SHOWN_PARTS and not part.get("thought"):
        # Anthropic splits a sentence at each citation.
        _read_text(
            as_text(first(part, "text", "content", "refusal") or ""), turn, "" if part.get("citations") else "\n"
        )
    elif re.search("(?i)tool|call", str(kind)) and "approval" not in str(kind):
        turn.unread = True


def _read_text(text: str, turn: Turn, joint: str) -> None:
    if turn.role == "agent" and (call := _CALL_REPR.match(text)):
        turn.ask(Request(call[3], mapping(f"{{'arguments': {call[1]}}}").get("arguments"), call[2]))
    elif not (turn.role == "agent" and text.startswith("ResponseReasoningItem(")):
        turn.say(text, joint)


def _reply(part: dict[str, Json]) -> Reply:
    content = first(part, "content", "response", "result", "output", "error")
    failed = True if part.get("status") == "error" or part.get("type") == "tool-error" else None
    if isinstance(content, dict) and "toolCallId" in part and "type" in content:  # Vercel says what kind it is
        failed = str(content["type"]).startswith(("error", "execution-denied")) or None
        content = first(content, "value", "reason")
    # Frameworks send `is_error: false` with whatever a tool returned, so only `true` settles it.
    flag = first(part, "is_error", "isError") or None
    return Reply(content, first(part, *_CALL_ID), failed or flag, first(part, "name", "toolName"))


def _listed_calls(message: dict[str, Json]) -> list[Json]:
    for holder in (message, message["additional_kwargs"]) if message.get("additional_kwargs") else (message,):
        if calls := [
            *(decoded(first(holder, "tool_calls", "toolCalls")) or ()),
            *(holder.get("invalid_tool_calls") or ()),
        ]:
            return calls
        if holder.get("function_call"):
            return [holder["function_call"]]
    return []


def _request(call: dict[str, Json]) -> Request:
    inner = first(call, "function", "custom")
    body = inner if isinstance(inner, dict) else call
    tool = inner if isinstance(inner, str) else first(body, "name", "toolName", "tool.name")
    if not tool or not isinstance(tool, str):
        raise ValueError("a tool call has no name")
    return Request(
        tool,
        first(body, "arguments", "args", "input", "action", "tool.args"),
        call.get("id") if body is not call else first(call, *_CALL_ID),
    )


def _responses_item(item: dict[str, Json], kind: str) -> Turn:
    if kind.endswith("_call_output"):
        failed = True if item.get("status") == "failed" else None
        return Turn("tool", replies=[Reply(item.get("output"), first(item, "call_id", "id"), failed)])
    if request := approval_request(item):
        return Turn("agent", requests=[request])
    if kind == "mcp_approval_response":
        refusal = Reply(item.get("reason") or "It was not approved.", item.get("approval_request_id"), True)
        return Turn("tool", replies=[] if item.get("approve") else [refusal])
    if not kind.endswith("_call"):
        return Turn("system")
    if kind in ("function_call", "custom_tool_call", "tool_call"):
        return Turn("agent", requests=[_request(item)])
    api = Responses()
    api.read({"output": [item]})
    return add_calls(Turn("agent"), api)
