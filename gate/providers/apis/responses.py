"""OpenAI's Responses, over HTTP and over a WebSocket."""

from collections.abc import Hashable, Iterator
from typing import ClassVar

from gate.providers.api import Fields, Piece, SocketApi, ToolRequest, ToolResult, objects

_ARGUMENTS = ("arguments", "action", "operation")  # each holds them all
_NAMED_ARGUMENTS = ("input", "actions", "code", "queries", "revised_prompt")
_PAID_IN_TOKENS = ("shell_call", "local_shell_call", "apply_patch_call")  # where the agent runs them


class Responses(SocketApi):
    name, provider = "responses", "openai"
    conversation: ClassVar[tuple[str, ...]] = ("input", "instructions", "prompt")
    paths: ClassVar[tuple[str, ...]] = (r"/responses/?$",)
    socket_path = r"/responses/?$"
    continued_by = "previous_response_id"

    @classmethod
    def accepts(cls, request: Fields, model: str | None) -> bool:
        stored = model is not None and ("previous_response_id" in request or "conversation" in request)
        return stored or "prompt" in request or super().accepts(request, model)

    @classmethod
    def hosted_servers(cls, request: Fields) -> Iterator[str]:
        for holder in (request, *objects(request.get("input"))):  # an item of the input can add tools
            yield from mcp_servers(holder)

    @classmethod
    def results_in(cls, request: Fields) -> Iterator[ToolResult]:
        for item in objects(request.get("input")):
            if item.get("type") == "mcp_approval_response":
                yield ToolResult(item.get("approval_request_id", ""), item.get("approve"))
            elif result := result_of(item):
                yield result

    @classmethod
    def asks(cls, message: Fields) -> bool:
        return message.get("type") == "response.create"

    @classmethod
    def reply_of(cls, event: Fields) -> Hashable | None:
        is_part = event["type"] == "error" or "response" in event or "output_index" in event
        return event.get("stream_id") or "" if is_part else None

    def read(self, event: Fields) -> None:
        kind = event.get("type") or ""
        if kind == "error" or (not kind and event.get("error")):
            self.error = event.get("error") or event
        if kind in ("response.output_item.added", "response.output_item.done"):
            # A hosted tool has run even if the stream then breaks off.
            self._read_item(event.get("output_index"), event["item"])
        response = (event.get("response") or {}) if kind else event
        self.model = response.get("model") or self.model
        if response.get("status", "completed" if "output" in response else None) in (None, "in_progress", "queued"):
            return
        self.closing = self.over = True
        self.usage = response.get("usage") or {}
        self.error = response.get("error") or (response.get("status_details") or {}).get("error") or self.error
        for index, item in enumerate(response.get("output") or ()):
            self._read_item(index, item)

    def _read_item(self, index: int | None, item: Fields) -> None:
        kind = item.get("type") or ""
        if result := result_of(item):
            self.results.append(result)
        if kind == "mcp_approval_request":
            id, tool = str(item.get("id")), str(item.get("name"))
            self.approvals[id] = ToolRequest(id, tool, item.get("arguments"), "hosted", awaits_approval=True)
        if not kind.endswith("_call"):
            return
        id, tool = item.get("call_id") or item.get("id") or "", item.get("name") or kind.removesuffix("_call")
        named = {key: item[key] for key in _NAMED_ARGUMENTS if item.get(key) is not None}
        args = next((item[key] for key in _ARGUMENTS if item.get(key) is not None), named)
        request = self.requests[id or index] = ToolRequest(id, tool, args)
        if kind in ("function_call", "custom_tool_call"):
            return
        # The agent answers a call by its `call_id`, so one without is the provider's to run.
        request.kind = "built-in" if item.get("call_id") else "hosted"
        if request.kind == "hosted" or kind not in _PAID_IN_TOKENS:
            request.billed_as = kind.removesuffix("_call")
        if request.kind == "hosted" and item.get("status") in (None, "completed", "failed"):
            content = next((item[key] for key in ("error", "output", "outputs", "results") if item.get(key)), None)
            self.results.append(ToolResult(id, content, bool(item.get("error")) or item.get("status") == "failed"))

    def pieces(self, event: Fields) -> Iterator[Piece]:
        yield tuple(map(event.get, ("type", "output_index", "content_index", "summary_index"))), event, "delta"


def mcp_servers(holder: Fields) -> Iterator[str]:
    """A connector or a tunnel has no address, so it gets one under the provider's, for `agent.allow` to name."""
    for tool in objects(holder.get("tools")):
        if tool.get("type") == "mcp":
            name = tool.get("connector_id") or tool.get("tunnel_id") or tool.get("server_label")
            yield tool.get("server_url") or f"https://api.openai.com/connectors/{name}"


def result_of(item: Fields) -> ToolResult | None:
    if not str(item.get("type")).endswith("_output"):
        return None
    failed = True if item.get("status") == "failed" else None
    return ToolResult(item.get("call_id") or item.get("id") or "", item.get("output"), failed)
