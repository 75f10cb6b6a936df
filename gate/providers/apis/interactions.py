"""Gemini's Interactions API."""

from collections.abc import Hashable, Iterator

from gate.providers.api import Api, Fields, Piece, ToolRequest, ToolResult, objects

_UNDER_WAY = (None, "in_progress", "queued")


class Interactions(Api):
    name, provider, conversation = "interactions", "google", ("input", "system_instruction", "continuation_token")
    paths = (r"/v1\w*/(?:projects/[^/]+/locations/[^/]+/)?interactions/?$",)
    continued_by = "previous_interaction_id"

    def __init__(self) -> None:
        super().__init__()
        self._steps: dict[Hashable, Fields] = {}

    @classmethod
    def accepts(cls, request: Fields, model: str | None) -> bool:
        return super().accepts(request, model or request.get("agent"))

    @classmethod
    def hosted_servers(cls, request: Fields) -> Iterator[str]:
        return (tool.get("url", "") for tool in objects(request.get("tools")) if tool.get("type") == "mcp_server")

    @classmethod
    def results_in(cls, request: Fields) -> Iterator[ToolResult]:
        given = request.get("input")
        for step in [given] if isinstance(given, dict) else objects(given):
            yield from (
                _result(each) for each in (step, *objects(step.get("content"))) if each.get("type") == "function_result"
            )

    def read(self, event: Fields) -> None:
        kind, index = event.get("event_type"), event.get("index")
        self.error = event.get("error") or self.error
        if kind == "step.start":
            self._read_step(index, event["step"])
        elif kind == "step.delta" and event["delta"].get("type") == "arguments_delta":
            self._add_arguments(index, event["delta"].get("arguments"))
        elif kind == "step.delta" and event["delta"].get("type") == self._steps[index]["type"]:
            self._read_step(index, {**self._steps[index], **event["delta"]})
        interaction = (event.get("interaction") or {}) if kind else event
        self.model = interaction.get("model") or self.model
        for position, step in enumerate(interaction.get("steps") or interaction.get("outputs") or ()):
            self._read_step(position, step)
        if interaction.get("status") not in _UNDER_WAY:
            self.closing, self.usage = True, interaction.get("usage") or {}
            if interaction["status"] == "failed":
                self.error = next(iter(interaction.get("errors") or ()), {"message": "the interaction failed"})

    def _read_step(self, index: Hashable, step: Fields) -> None:
        self._steps[index], kind = step, step.get("type") or ""
        if kind.endswith("_call"):
            id, tool = step.get("id", ""), step.get("name") or kind.removesuffix("_call")
            key = next((key for key, known in self.requests.items() if id and known.id == id), index)
            request = self.requests[key] = ToolRequest(id, tool, step.get("arguments") or {})
            request.kind = "function" if kind == "function_call" else "hosted"
            request.billed_as = "mcp" if kind.startswith("mcp") else None
        elif kind.endswith("_result"):
            self.results.append(_result(step))

    def pieces(self, event: Fields) -> Iterator[Piece]:
        delta, index = event.get("delta") or {}, event.get("index")
        yield (index, "text"), delta, "text"
        yield (index, "arguments"), delta, "arguments"
        yield (index, "thought"), delta.get("content") or {}, "text"


def _result(step: Fields) -> ToolResult:
    return ToolResult(step.get("call_id", ""), step.get("result"), step.get("is_error") or None)
