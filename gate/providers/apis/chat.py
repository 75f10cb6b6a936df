"""OpenAI's chat completions, which many other servers speak too."""

from collections.abc import Hashable, Iterator
from typing import Any, ClassVar

from gate.providers.api import Api, Fields, Piece, ToolRequest, ToolResult, objects
from gate.providers.apis.invoke_model import invoke_path
from gate.providers.apis.responses import mcp_servers


class Chat(Api):
    name, provider, conversation = "chat", "openai", ("messages",)
    paths: ClassVar = (r"/chat/completions/?$", invoke_path())

    def __init__(self) -> None:
        super().__init__()
        self._latest: dict[Any, Hashable] = {}  # some servers send each call whole, and all under one index

    @classmethod
    def accepts(cls, request: Fields, model: str | None) -> bool:
        return "messages" in request  # Azure's path names a deployment in place of a model

    @classmethod
    def hosted_servers(cls, request: Fields) -> Iterator[str]:
        return mcp_servers(request)

    @classmethod
    def results_in(cls, request: Fields) -> Iterator[ToolResult]:
        for message in objects(request["messages"]):
            if message.get("role") in ("tool", "function"):
                yield ToolResult(message.get("tool_call_id") or message.get("name", ""), message.get("content"))

    def read(self, event: Fields) -> None:
        self.model = event.get("model") or self.model
        self.fingerprint = event.get("system_fingerprint") or self.fingerprint
        if "-search-" in str(self.model):  # such a model searches for each reply, and shows no call
            self.fees.add("web_search")
        self.usage = event.get("usage") or self.usage
        self.error = event.get("error") or self.error
        for choice in event.get("choices") or ():
            self.closing |= bool(choice.get("finish_reason"))
            if choice.get("index"):  # an agent acts on one of several
                continue
            message = choice.get("message") or choice.get("delta") or {}
            self.fees |= {str(each.get("type")) for each in objects(message.get("executed_tools"))}  # Groq's
            self._read_call("function_call", None, message.get("function_call") or {})
            for position, call in enumerate(message.get("tool_calls") or ()):
                function = call.get("function") or call.get("custom") or {}
                self._read_call(call.get("index", position), call.get("id"), function)

    def _read_call(self, index: Any, id: str | None, function: Fields) -> None:
        if name := function.get("name"):
            self._latest[index] = index, id
            self.requests.setdefault((index, id), ToolRequest(id or name, name, ""))
        arguments = function.get("arguments", function.get("input"))
        if isinstance(arguments, dict):
            self.requests[self._latest[index]].args = arguments
        self._add_arguments(self._latest.get(index), arguments)

    def pieces(self, event: Fields) -> Iterator[Piece]:
        for choice in event.get("choices") or ():
            delta, index = choice.get("delta") or {}, choice.get("index")
            for key in ("content", "refusal", "reasoning", "reasoning_content"):
                yield (index, key), delta, key
            yield (index, "function_call"), delta.get("function_call") or {}, "arguments"
            for call in delta.get("tool_calls") or ():
                yield (index, self._latest.get(call.get("index", 0))), call.get("function") or {}, "arguments"
