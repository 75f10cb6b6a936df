"""Anthropic's messages, also on Vertex AI and Bedrock."""

from collections.abc import Hashable, Iterator

from gate.providers.api import Api, Fields, Piece, ToolRequest, ToolResult, objects
from gate.providers.apis.invoke_model import invoke_path


class Messages(Api):
    name, provider, conversation = "messages", "anthropic", ("messages", "system")
    paths = (
        r"/messages/?$",
        r"/publishers/anthropic/models/(?!count-tokens)([^/:]+):(?:streamR|r)awPredict$",
        invoke_path(),
    )

    @classmethod
    def accepts(cls, request: Fields, model: str | None) -> bool:
        in_body = model == request.get("model")  # a cloud has it in the path, and other makers' models there too
        return super().accepts(request, model) and (in_body or "anthropic_version" in request)

    @classmethod
    def hosted_servers(cls, request: Fields) -> Iterator[str]:
        return (server.get("url", "") for server in objects(request.get("mcp_servers")))

    @classmethod
    def results_in(cls, request: Fields) -> Iterator[ToolResult]:
        for message in objects(request.get("messages")):
            for block in objects(message.get("content")):
                if block.get("type") == "tool_result":
                    yield ToolResult(block["tool_use_id"], block.get("content"), block.get("is_error") or None)

    def read(self, event: Fields) -> None:
        kind, message = event.get("type"), event.get("message") or event
        self.error = event.get("error") or self.error
        self.model = message.get("model") or self.model
        self.usage.update({key: count for key, count in (message.get("usage") or {}).items() if count is not None})
        self.closing |= kind == "message_delta"
        self.over |= kind == "message_stop"
        for index, block in enumerate(message.get("content") or ()):
            self._read_block(index, block)
        self._read_block(event.get("index"), event.get("content_block") or {})
        self._add_arguments(event.get("index"), (event.get("delta") or {}).get("partial_json"))

    def _read_block(self, index: Hashable, block: Fields) -> None:
        kind = block.get("type") or ""
        if kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
            request = self.requests[index] = ToolRequest(block.get("id", ""), block["name"], block.get("input"))
            request.kind = "function" if kind == "tool_use" else "hosted"
            request.billed_as = "mcp" if kind == "mcp_tool_use" else None
        elif kind.endswith("_tool_result"):
            content = block.get("content")
            failed = block.get("is_error") or (isinstance(content, dict) and "error_code" in content)
            self.results.append(ToolResult(block["tool_use_id"], content, failed))

    def pieces(self, event: Fields) -> Iterator[Piece]:
        for key in ("text", "partial_json", "thinking"):
            yield (event.get("index"), key), event.get("delta") or {}, key
