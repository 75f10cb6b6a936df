"""Gemini's generateContent, also on Vertex AI."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, ClassVar

from pydantic.alias_generators import to_camel

from gate.providers.api import Api, Fields, Piece, ToolRequest, ToolResult, objects

_GROUNDING_FEES = {"maps": "google_maps", "retrievedContext": "retrieval"}


class Gemini(Api):
    name, provider = "gemini", "google"
    conversation: ClassVar[tuple[str, ...]] = ("contents", "systemInstruction")
    paths: ClassVar[tuple[str, ...]] = (r"/([^/:]+):(?:streamG|g)enerateContent$",)

    @classmethod
    def hosted_servers(cls, request: Fields) -> Iterator[str]:
        tools = request.get("tools")
        for tool in [tools] if isinstance(tools, dict) else objects(tools):
            for server in objects(field(tool, "mcp_servers")):
                yield (field(server, "streamable_http_transport") or {}).get("url", "")

    @classmethod
    def results_in(cls, request: Fields) -> Iterator[ToolResult]:
        for content in objects(request.get("contents")):
            yield from results_of(objects([field(part, "function_response") for part in objects(content.get("parts"))]))

    def read(self, event: Fields) -> None:
        self.model = event.get("modelVersion") or self.model
        self.usage = event.get("usageMetadata") or self.usage
        self.error = event.get("error") or self.error
        self.closing |= bool((event.get("promptFeedback") or {}).get("blockReason"))
        for candidate in (event.get("candidates") or ())[:1]:
            self.closing |= bool(candidate.get("finishReason"))
            self._read_content(candidate.get("content") or {}, candidate.get("groundingMetadata") or {})

    def _read_content(self, content: Fields, grounding: Fields) -> None:
        for part in content.get("parts") or ():
            if (call := part.get("functionCall")) and call.get("name"):
                self._request(call["name"], call.get("args") or {}, call.get("id"))
            elif code := part.get("executableCode"):
                self._request("code_execution", {"code": code.get("code")}, None).kind = "hosted"
            elif call := part.get("toolCall"):
                tool = call.get("toolName") or str(call.get("toolType")).lower()
                self._request(tool, call.get("args") or {}, call.get("id")).kind = "hosted"
            elif ran := part.get("codeExecutionResult"):
                id = next(each.id for each in reversed(self.requests.values()) if each.tool == "code_execution")
                self.results.append(ToolResult(id, ran.get("output"), ran.get("outcome") != "OUTCOME_OK"))
            elif response := part.get("toolResponse"):
                self.results.append(ToolResult(response.get("id", ""), response.get("response")))
        for chunk in objects(grounding.get("groundingChunks")):
            self.fees |= {fee for source, fee in _GROUNDING_FEES.items() if source in chunk}
        # Unless the request asks to see its searches as parts, only this tells of them.
        queries = grounding.get("webSearchQueries")
        if queries and not any(each.tool.startswith("google_search") for each in self.requests.values()):
            search = self._request("google_search", {"queries": queries}, None)
            search.kind = "hosted"
            self.results.append(ToolResult(search.id, grounding.get("groundingChunks"), False))

    def _request(self, tool: str, args: Any, id: str | None) -> ToolRequest:
        earlier = sum(each.tool == tool for each in self.requests.values())
        return self.requests.setdefault(len(self.requests), ToolRequest(id or f"{tool}#{earlier}", tool, args))

    def pieces(self, event: Fields) -> Iterator[Piece]:
        for candidate in event.get("candidates") or ():
            for part in (candidate.get("content") or {}).get("parts") or ():
                yield (candidate.get("index"), part.get("thought")), part, "text"


def results_of(responses: list[Fields]) -> Iterator[ToolResult]:
    """A call may have no id, and some frameworks then make one up. So a result goes by its name and place as well."""
    earlier: Counter[str] = Counter()
    for each in responses:
        name = each.get("name", "")
        for id in filter(None, (each.get("id"), f"{name}#{earlier[name]}")):
            yield ToolResult(id, each.get("response"))
        earlier[name] += 1


def field(fields: Fields, name: str) -> Any:
    """A request may spell a name either way."""
    return fields.get(to_camel(name), fields.get(name))
