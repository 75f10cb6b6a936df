"""The wire formats of tests/model_server.py."""

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote


class Usage(NamedTuple):
    input_tokens: int = 0  # includes the cached ones
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass
class Call:
    name: str
    args: dict = field(default_factory=dict)
    id: str = ""


@dataclass
class Items:
    """Output items or content blocks in the API's own form, such as a hosted tool's call, and then the usual reply."""

    items: list
    then: object = ()


@dataclass
class Conversation:
    api: str
    model: str
    stream: bool
    body: dict
    tools: list[str] = field(default_factory=list)  # the names on offer
    user: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)  # what the model has asked for so far
    results: list = field(default_factory=list)  # the tools' results so far, parsed where they are JSON
    headers: object = None
    items: list = field(default_factory=list)  # to begin the reply with

    @property
    def request(self):
        return self.user[0] if self.user else ""


def _text(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def _result(content):
    try:
        return json.loads(_text(content))
    except ValueError:
        return _text(content)


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


class Chat:
    writes_cache = False

    def read(self, path, body):
        seen = Conversation("chat", body["model"], bool(body.get("stream")), body)
        seen.tools = [tool["function"]["name"] for tool in body.get("tools") or ()]
        for message in body["messages"]:
            if message["role"] == "user":
                seen.user.append(_text(message["content"]))
            elif message["role"] == "tool":
                seen.results.append(_result(message["content"]))
            for call in message.get("tool_calls") or ():
                seen.calls.append(Call(call["function"]["name"], json.loads(call["function"]["arguments"]), call["id"]))
        return seen

    def error(self, status, message):
        return {"error": {"message": message, "type": "server_error" if status >= 500 else "requests", "code": None}}

    def whole(self, seen, number, model, text, calls, usage):
        message = {"role": "assistant", "content": text or None}
        if calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.args)}}
                for call in calls
            ]
        return {
            "id": f"chatcmpl-{number}",
            "object": "chat.completion",
            "created": 1_790_000_000,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.input_tokens + usage.output_tokens,
                "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
            },
        }

    def stream(self, seen, *reply):
        whole = self.whole(seen, *reply)
        (choice,), usage = whole.pop("choices"), whole.pop("usage")
        deltas = [{"role": "assistant"}, *({"content": half} for half in _halves(choice["message"]["content"] or ""))]
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            deltas.append({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
            for half in _halves(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
        head = {**whole, "object": "chat.completion.chunk"}
        chunks = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
        chunks.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
        if (seen.body.get("stream_options") or {}).get("include_usage"):
            chunks.append({**head, "choices": [], "usage": usage})
        return [*chunks, "[DONE]"]


class Responses(Chat):
    def read(self, path, body):
        seen = Conversation("responses", body["model"], bool(body.get("stream")), body)
        seen.tools = [tool.get("name") or tool["type"] for tool in body.get("tools") or ()]
        for item in [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]:
            if item.get("role") == "user":
                seen.user.append(_text(item["content"]))
            elif item.get("type") == "function_call":
                seen.calls.append(Call(item["name"], json.loads(item["arguments"]), item["call_id"]))
            elif item.get("type") == "function_call_output":
                seen.results.append(_result(item["output"]))
            elif item.get("type", "").endswith("_call_output"):
                seen.results.append(item.get("output"))
        return seen

    def whole(self, seen, number, model, text, calls, usage):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output = [
            {
                "type": "function_call",
                "id": f"fc_{c.id}",
                "call_id": c.id,
                "name": c.name,
                "arguments": json.dumps(c.args),
            }
            for c in calls
        ]
        if text or not (calls or seen.items):
            output.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
        return {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1_790_000_000,
            "model": model,
            "status": "completed",
            "error": None,
            "output": [{"status": "completed", **item} for item in (*seen.items, *output)],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage.input_tokens,
                "output_tokens": usage.output_tokens,
                "total_tokens": usage.input_tokens + usage.output_tokens,
                "input_tokens_details": {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 2},
            },
        }

    def stream(self, seen, *reply):
        whole = self.whole(seen, *reply)
        events = [("created", {"response": {**whole, "status": "in_progress", "output": [], "usage": None}})]
        for index, item in enumerate(whole["output"]):
            at = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "message":
                part, at = item["content"][0], {**at, "content_index": 0}
                events.append(("output_item.added", {"output_index": index, "item": {**item, "content": []}}))
                events.append(("content_part.added", {**at, "part": {**part, "text": ""}}))
                events += [
                    ("output_text.delta", {**at, "delta": half, "logprobs": []}) for half in _halves(part["text"])
                ]
            elif item["type"] == "function_call":
                events.append(("output_item.added", {"output_index": index, "item": {**item, "arguments": ""}}))
                events += [("function_call_arguments.delta", {**at, "delta": h}) for h in _halves(item["arguments"])]
            events.append(("output_item.done", {"output_index": index, "item": item}))
        events.append(("completed", {"response": whole}))
        return [{"type": f"response.{kind}", "sequence_number": n, **more} for n, (kind, more) in enumerate(events)]


class Anthropic:
    writes_cache = True

    def read(self, path, body):
        seen = Conversation("anthropic", body["model"], bool(body.get("stream")), body)
        seen.tools = [tool.get("name") or tool["type"] for tool in body.get("tools") or ()]
        for message in body["messages"]:
            content = message["content"]
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if block["type"] == "text" and message["role"] == "user":
                    seen.user.append(block["text"])
                elif block["type"] == "tool_use":
                    seen.calls.append(Call(block["name"], block["input"], block["id"]))
                elif block["type"] == "tool_result":
                    seen.results.append(_result(block["content"]))
        return seen

    def error(self, status, message):
        kind = {400: "invalid_request_error", 429: "rate_limit_error", 529: "overloaded_error"}.get(status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def whole(self, seen, number, model, text, calls, usage):
        blocks = [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.args} for call in calls]
        return {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [*seen.items, *(blocks or [{"type": "text", "text": text}])],
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": {
                "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
                "output_tokens": usage.output_tokens,
                "cache_read_input_tokens": usage.cache_read_tokens,
                "cache_creation_input_tokens": usage.cache_write_tokens,
            },
        }

    def stream(self, seen, *reply):
        whole = self.whole(seen, *reply)
        begun = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
        events = [{"type": "message_start", "message": begun}]
        for index, block in enumerate(whole["content"]):
            if block["type"] == "text":
                empty, deltas = {"text": ""}, [{"type": "text_delta", "text": h} for h in _halves(block["text"])]
            elif "input" not in block:
                empty, deltas = {}, []
            else:
                halves = _halves(json.dumps(block["input"]))
                empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": h} for h in halves]
            events.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        usage = {"output_tokens": whole["usage"]["output_tokens"], "input_tokens": None}
        events.append({"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": usage})
        return [*events, {"type": "message_stop"}]


class Gemini:
    writes_cache = False

    def read(self, path, body):
        seen = Conversation("gemini", re.search(r"models/([^:]+):", path)[1], ":stream" in path, body)
        seen.tools = [each["name"] for tool in body.get("tools") or () for each in tool.get("functionDeclarations", ())]
        for content in body["contents"]:
            for part in content["parts"]:
                if "functionCall" in part:
                    seen.calls.append(Call(part["functionCall"]["name"], part["functionCall"].get("args", {})))
                elif "functionResponse" in part:
                    seen.results.append(part["functionResponse"]["response"])
                elif content.get("role") != "model":
                    seen.user.append(part["text"])
        return seen

    def error(self, status, message):
        return {"error": {"code": status, "message": message, "status": "UNAVAILABLE"}}

    def whole(self, seen, number, model, text, calls, usage):
        parts = [{"functionCall": {"name": call.name, "args": call.args}} for call in calls] or [{"text": text}]
        return {
            "candidates": [{"content": {"role": "model", "parts": [*seen.items, *parts]}, "finishReason": "STOP"}],
            "modelVersion": model,
            "usageMetadata": {
                "promptTokenCount": usage.input_tokens,
                "candidatesTokenCount": usage.output_tokens - 2,
                "thoughtsTokenCount": 2,
                "cachedContentTokenCount": usage.cache_read_tokens,
                "totalTokenCount": usage.input_tokens + usage.output_tokens,
            },
        }

    def stream(self, seen, number, model, text, calls, usage):
        *early, last = _halves(text) or [""]
        so_far = {"modelVersion": model, "usageMetadata": {"promptTokenCount": usage.input_tokens}}
        chunks = [{"candidates": [{"content": {"role": "model", "parts": [{"text": h}]}}], **so_far} for h in early]
        return [*chunks, self.whole(seen, number, model, last, calls, usage)]


class Interactions(Gemini):
    def read(self, path, body):
        seen = Conversation("interactions", body["model"], bool(body.get("stream")), body)
        for step in body["input"]:
            if step["type"] == "user_input":
                seen.user.append(_text(step["content"]))
            elif step["type"] == "function_result":
                seen.results.append(_result(step["result"]))
        return seen

    def whole(self, seen, number, model, text, calls, usage):
        steps = [{"type": "function_call", "id": call.id, "name": call.name, "arguments": call.args} for call in calls]
        return {
            "id": f"interaction-{number}",
            "model": model,
            "status": "requires_action" if calls else "completed",
            "steps": [*seen.items, *(steps or [{"type": "model_output", "content": [{"type": "text", "text": text}]}])],
            "usage": {
                "total_input_tokens": usage.input_tokens,
                "total_output_tokens": usage.output_tokens - 2,
                "total_thought_tokens": 2,
                "total_cached_tokens": usage.cache_read_tokens,
            },
        }

    def stream(self, seen, *reply):
        whole = self.whole(seen, *reply)
        events = [("interaction.created", {"interaction": {"id": whole["id"], "status": "in_progress"}})]
        for index, step in enumerate(whole.pop("steps")):
            deltas = []
            if step["type"] == "model_output":
                deltas = [{"type": "text", "text": half} for half in _halves(_text(step.pop("content")))]
            elif step["type"] == "function_call":
                deltas = [{"type": "arguments_delta", "arguments": h} for h in _halves(json.dumps(step["arguments"]))]
                step["arguments"] = {}
            events.append(("step.start", {"index": index, "step": step}))
            events += [("step.delta", {"index": index, "delta": delta}) for delta in deltas]
            events.append(("step.stop", {"index": index}))
        events.append(("interaction.completed", {"interaction": whole}))
        return [*({"event_type": kind, **more} for kind, more in events), "[DONE]"]


class Converse:
    writes_cache = True

    def read(self, path, body):
        seen = Conversation("converse", unquote(path.split("/")[2]), path.endswith("-stream"), body)
        for message in body["messages"]:
            for block in message["content"]:
                if "toolResult" in block:
                    seen.results.append(_result(block["toolResult"]["content"]))
                elif "text" in block and message["role"] == "user":
                    seen.user.append(block["text"])
        return seen

    def error(self, status, message):
        return {"message": message}

    def whole(self, seen, number, model, text, calls, usage):
        blocks = [{"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.args}} for call in calls]
        return {
            "output": {"message": {"role": "assistant", "content": blocks or [{"text": text}]}},
            "stopReason": "tool_use" if calls else "end_turn",
            "usage": {
                "inputTokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
                "outputTokens": usage.output_tokens,
                "cacheReadInputTokens": usage.cache_read_tokens,
                "cacheWriteInputTokens": usage.cache_write_tokens,
            },
        }

    def stream(self, seen, *reply):
        whole = self.whole(seen, *reply)
        events = [{"messageStart": {"role": "assistant"}}]
        for index, block in enumerate(whole["output"]["message"]["content"]):
            at = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                deltas = [{"toolUse": {"input": half}} for half in _halves(json.dumps(use.pop("input")))]
                events.append({"contentBlockStart": {**at, "start": block}})
            else:
                deltas = [{"text": half} for half in _halves(block["text"])]
            events += [*({"contentBlockDelta": {**at, "delta": delta}} for delta in deltas), {"contentBlockStop": at}]
        return [*events, {"messageStop": {"stopReason": whole["stopReason"]}}, {"metadata": {"usage": whole["usage"]}}]


class AnthropicOnBedrock(Anthropic):
    def read(self, path, body):
        model = unquote(path.split("/")[2]).rpartition("anthropic.")[2]
        return super().read(path, {**body, "model": model, "stream": path.endswith("-stream")})


def api_at(path):
    routes = {
        r"/chat/completions$": Chat,
        r"/responses$": Responses,
        r"/messages$": Anthropic,
        r"enerateContent$": Gemini,
        r"/interactions$": Interactions,
        r"/converse|amazon\.nova": Converse,
        r"anthropic\..*/invoke": AnthropicOnBedrock,
    }
    return next((api() for pattern, api in routes.items() if re.search(pattern, path.partition("?")[0])), None)
