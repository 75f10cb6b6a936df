"""Bedrock's Converse, whose form Amazon's Nova models take through InvokeModel too."""

from collections.abc import Hashable, Iterator

from gate.providers.api import Api, Fields, Piece, ToolRequest, ToolResult, objects
from gate.providers.apis.invoke_model import invoke_path


class Converse(Api):
    name, provider, conversation = "converse", "aws", ("messages", "system", "promptVariables")
    paths = (r"/model/([^/]+)/converse(?:-stream)?$", invoke_path(r"[^/]*amazon\.nova[^/]*"))
    tools_key = "toolConfig"

    @classmethod
    def results_in(cls, request: Fields) -> Iterator[ToolResult]:
        for message in objects(request.get("messages")):
            yield from (_result(each["toolResult"]) for each in objects(message.get("content")) if "toolResult" in each)

    def read(self, event: Fields) -> None:
        self.error = event.get("error") or self.error
        self.usage = (event.get("metadata") or event).get("usage") or self.usage
        self.closing |= "messageStop" in event
        self.over |= "metadata" in event
        for index, block in enumerate(((event.get("output") or {}).get("message") or {}).get("content") or ()):
            self._read_block(index, block)
        if begun := event.get("contentBlockStart"):
            self._read_block(begun["contentBlockIndex"], begun["start"])
        if more := event.get("contentBlockDelta"):
            self._add_arguments(more["contentBlockIndex"], (more["delta"].get("toolUse") or {}).get("input"))
            if "toolResult" in more["delta"]:
                self.results[-1].content.extend(more["delta"]["toolResult"])

    def _read_block(self, index: Hashable, block: Fields) -> None:
        if use := block.get("toolUse"):
            request = self.requests[index] = ToolRequest(use["toolUseId"], use["name"], use.get("input") or {})
            request.kind = "hosted" if use.get("type") == "server_tool_use" else "function"
        elif "toolResult" in block:
            self.results.append(_result(block["toolResult"]))

    def pieces(self, event: Fields) -> Iterator[Piece]:
        if more := event.get("contentBlockDelta"):
            delta, index = more["delta"], more["contentBlockIndex"]
            yield (index, "text"), delta, "text"
            yield (index, "input"), delta.get("toolUse") or {}, "input"
            yield (index, "reasoning"), delta.get("reasoningContent") or {}, "text"


def _result(block: Fields) -> ToolResult:
    return ToolResult(block["toolUseId"], list(block.get("content") or ()), block.get("status") == "error" or None)
