"""One shape for the messages of OpenAI (chat and Responses), Anthropic, Gemini, LangChain and OpenTelemetry.

Text is taken only from the kinds of part that a user is shown, so a model's hidden reasoning never gets past here.
"""

from dataclasses import dataclass, field
from typing import Literal

from gate.model.base import Json
from gate.model.evidence import ModelCall
from gate.model.judging import without_reasoning
from gate.traces.values import as_text, decoded, first, mapping

Role = Literal["user", "agent", "tool", "system"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "aimessagechunk"), "agent"),
    **dict.fromkeys(("tool", "function"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_SHOWN_PARTS = (None, "text", "input_text", "output_text", "refusal")
_CALL_PARTS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call")
_RESPONSES_ITEMS = ("_call", "_call_output", "reasoning", "item_reference", "mcp_list_tools")


@dataclass(slots=True)
class Request:
    tool: str
    arguments: Json
    id: str | None = None


@dataclass(slots=True)
class Reply:
    content: Json
    id: str | None = None
    failed: bool | None = None  # None where the format has no such flag


@dataclass(slots=True)
class Turn:
    role: Role
    text: str = ""
    requests: list[Request] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    usage: ModelCall | None = None


def is_message(value: Json) -> bool:
    if not isinstance(value, dict):
        return False
    kind = str(value.get("type"))
    return (
        "role" in value
        or kind.endswith(_RESPONSES_ITEMS)
        or (kind.lower() in _ROLES and ("content" in value or "data" in value))
        or (kind == "constructor" and "kwargs" in value)
    )


def read_turns(messages: list[Json]) -> list[Turn]:
    turns: list[Turn] = []
    for message in messages:
        turn = read_turn(message)
        # Responses lists one reply's text and each of its calls as items of their own.
        if turns and turns[-1].role == turn.role == "agent" and "role" not in message and "call_id" in message:
            turns[-1].requests += turn.requests
        elif turn.role != "system":
            turns.append(turn)
    return turns


def read_turn(message: dict[str, Json]) -> Turn:
    kind = str(message.get("type"))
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
    turn = Turn(role)
    content = first(message, "content", "parts", "refusal")
    if role == "tool" and "parts" not in message:
        failed = True if message.get("status") == "error" else None
        if "error" in message:
            failed = bool(message["error"])
            content = message["error"] if failed and isinstance(message["error"], str) else content
        turn.replies.append(Reply(content, first(message, "tool_call_id", "id"), failed))
        return turn
    texts = [_read_part(part, turn) for part in (content if isinstance(content, list) else [content])]
    turn.text = "\n".join(filter(None, texts))
    if role == "agent":
        turn.text = without_reasoning(turn.text)
        # LangChain repeats in `tool_calls` what Anthropic put in the content.
        turn.requests = [_request(call) for call in _listed_calls(message)] or turn.requests
    return turn


def after_last_reply(history: list[Turn]) -> int:
    """Where the new turns begin, in a request that repeats the history."""
    return max((index + 1 for index, turn in enumerate(history) if turn.role == "agent"), default=0)


def turns_in(payload: Json, role: Role) -> list[Turn]:
    """The messages in a span's input or output, whichever library wrapped them. Bare text is spoken by `role`."""
    payload = decoded(payload)
    if isinstance(payload, str):
        return [read_turn({"role": role, "content": payload})]
    if isinstance(payload, list):
        if all(map(is_message, payload)):
            return read_turns(payload)
        return turns_in(payload[0], role) if isinstance(payload[0], list | dict) else []
    if not isinstance(payload, dict):
        return []
    if is_message(payload):
        return read_turns([payload])
    if isinstance(content := payload.get("content"), list | str) or "parts" in payload:
        return [read_turn({**payload, "role": role})]
    wrappers = ("messages", "contents", "choices", "candidates", "generations", "message")
    own = ("input", "question", "query", "prompt", "request") if role == "user" else ("output", "answer", "result")
    inner = first(payload, *wrappers, *own, "response" if role == "agent" else "user_input", "text")
    return turns_in(content if inner is None else inner, role)


def plain_result(content: Json) -> Json:
    """What a tool returned, without the text blocks and JSON strings that carried it."""
    content = decoded(content)
    if isinstance(content, dict) and "content" in content and content.keys() <= {"content", "isError", "is_error"}:
        content = content["content"]
    if content and isinstance(content, list) and all(mapping(part).get("type") == "text" for part in content):
        return decoded("\n".join(as_text(mapping(part).get("text", "")) for part in content))
    return content


def _read_part(part: Json, turn: Turn) -> str:
    """Adds a part's calls and results to the turn, and returns its visible text."""
    if not isinstance(part, dict):
        return "" if part is None else as_text(part)
    kind = part.get("type")
    if kind in _CALL_PARTS:
        turn.requests.append(_request(part))
    elif call := first(part, "function_call", "functionCall"):
        turn.requests.append(_request(call))
    elif reply := first(part, "function_response", "functionResponse"):
        turn.replies.append(Reply(reply.get("response"), reply.get("id")))
    elif str(kind).endswith(("tool_result", "tool_call_response")):
        content = first(part, "content", "response", "result")
        turn.replies.append(Reply(content, first(part, "tool_use_id", "id"), part.get("is_error")))
    elif kind in _SHOWN_PARTS and not part.get("thought"):
        return as_text(first(part, "text", "content", "refusal") or "")
    return ""


def _listed_calls(message: dict[str, Json]) -> list[Json]:
    for holder in (message, message.get("additional_kwargs") or {}):
        if calls := [*(holder.get("tool_calls") or ()), *(holder.get("invalid_tool_calls") or ())]:
            return calls
        if holder.get("function_call"):
            return [holder["function_call"]]
    return []


def _request(call: dict[str, Json]) -> Request:
    inner = first(call, "function", "custom")
    body = inner if isinstance(inner, dict) else call
    tool = inner if isinstance(inner, str) else body.get("name")
    if not tool or not isinstance(tool, str):
        raise ValueError("a tool call has no name")
    return Request(tool, first(body, "arguments", "args", "input", "action"), first(call, "call_id", "id"))


def _responses_item(item: dict[str, Json], kind: str) -> Turn:
    if kind.endswith("_call_output"):
        return Turn("tool", replies=[Reply(item.get("output"), item.get("call_id"))])
    if not kind.endswith("_call"):
        return Turn("system")
    request = _request({"name": kind.removesuffix("_call"), **item})
    if "call_id" in item:
        return Turn("agent", requests=[request])
    # The provider ran this tool itself, and the one item holds both ends.
    failed = bool(item.get("error")) or item.get("status") == "failed"
    reply = Reply(first(item, "error", "output", "results"), request.id, failed)
    return Turn("agent", requests=[request], replies=[reply])
