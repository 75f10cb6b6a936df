"""What each provider's API calls things. A reply is read as a series of events; a plain one is a series of one."""

import re
from collections.abc import Hashable, Iterator
from typing import Any

Fields = dict[str, Any]
Piece = tuple[Hashable, Fields, str]  # which text it is a piece of, and where it stands

DONE = "[DONE]"


class Api:
    name: str
    provider: str
    conversation: tuple[str, ...]  # the request's keys that hold it

    def __init__(self) -> None:
        self.model: str | None = None
        self.usage: Fields = {}
        self.tools: list[str] | None = []
        self.error: Any = None
        self.closing = False  # the answer is whole, though its usage may still come
        self.over = False

    def read(self, event: Fields) -> None:
        raise NotImplementedError

    def tokens(self) -> tuple[Any, Any, Any, Any]:
        """Input with the cached tokens, output with the reasoning, read from the cache and written to it."""
        raise NotImplementedError

    def pieces(self, event: Fields) -> Iterator[Piece]:
        """The scraps of text in a stream's event."""
        raise NotImplementedError

    def _asks_for(self, name: Any) -> None:
        if self.tools is not None and name and isinstance(name, str):
            self.tools.append(name)


class Chat(Api):
    name, provider, conversation = "chat", "openai", ("messages",)

    def __init__(self) -> None:
        super().__init__()
        self._named: set[tuple[Any, Any]] = set()

    def read(self, event: Fields) -> None:
        self.model = event.get("model") or self.model
        self.usage = event.get("usage") or self.usage
        self.error = event.get("error") or self.error
        for choice in event.get("choices") or ():
            self.closing |= bool(choice.get("finish_reason"))
            if choice.get("index"):  # an agent acts on one of several
                continue
            message = choice.get("message") or choice.get("delta") or {}
            self._asks_for((message.get("function_call") or {}).get("name"))
            for position, call in enumerate(message.get("tool_calls") or ()):
                name = (call.get("function") or call.get("custom") or {}).get("name")
                if name and (key := (call.get("index", position), call.get("id"))) not in self._named:
                    self._named.add(key)
                    self._asks_for(name)

    def tokens(self) -> tuple[Any, Any, Any, Any]:
        usage, cache = self.usage, self.usage.get("prompt_tokens_details") or {}
        cached = cache.get("cached_tokens"), cache.get("cache_write_tokens")
        return usage.get("prompt_tokens"), usage.get("completion_tokens"), *cached

    def pieces(self, event: Fields) -> Iterator[Piece]:
        for choice in event.get("choices") or ():
            delta, index = choice.get("delta") or {}, choice.get("index")
            for key in ("content", "refusal", "reasoning", "reasoning_content"):
                yield (index, key), delta, key
            yield (index, "function_call"), delta.get("function_call") or {}, "arguments"
            for call in delta.get("tool_calls") or ():
                # Some servers send each call whole, and all under one index.
                yield (index, call.get("index"), len(self._named)), call.get("function") or {}, "arguments"


class Embeddings(Chat):
    name, conversation = "embeddings", ("input",)

    def __init__(self) -> None:
        super().__init__()
        self.tools = None

    def tokens(self) -> tuple[Any, Any, Any, Any]:
        return self.usage.get("prompt_tokens", self.usage.get("total_tokens")), 0, None, None


class Responses(Api):
    name, provider, conversation = "responses", "openai", ("input", "instructions", "prompt")

    def read(self, event: Fields) -> None:
        kind = event.get("type") or ""
        if kind == "error" or (not kind and event.get("error")):
            self.error = event.get("error") or event
        response = (event.get("response") or {}) if kind else event
        self.model = response.get("model") or self.model
        if response.get("status", "completed" if "output" in response else None) in (None, "in_progress", "queued"):
            return
        self.closing = self.over = True
        self.usage = response.get("usage") or {}
        self.error = response.get("error") or self.error
        for item in response.get("output") or ():
            if item.get("type") in ("function_call", "custom_tool_call"):
                self._asks_for(item.get("name"))

    def tokens(self) -> tuple[Any, Any, Any, Any]:
        usage, cache = self.usage, self.usage.get("input_tokens_details") or {}
        cached = cache.get("cached_tokens"), cache.get("cache_write_tokens")
        return usage.get("input_tokens"), usage.get("output_tokens"), *cached

    def pieces(self, event: Fields) -> Iterator[Piece]:
        yield tuple(map(event.get, ("type", "output_index", "content_index", "summary_index"))), event, "delta"


class Messages(Api):
    name, provider, conversation = "messages", "anthropic", ("messages", "system")

    def read(self, event: Fields) -> None:
        kind, message = event.get("type"), event.get("message") or event
        self.model = message.get("model") or self.model
        self.usage.update({key: count for key, count in (message.get("usage") or {}).items() if count is not None})
        self.error = event.get("error") or self.error
        self.closing |= kind == "message_delta"
        self.over |= kind == "message_stop"
        for block in message.get("content") or [event.get("content_block") or {}]:
            if block.get("type") == "tool_use":
                self._asks_for(block.get("name"))

    def tokens(self) -> tuple[Any, Any, Any, Any]:
        read, written = self.usage.get("cache_read_input_tokens"), self.usage.get("cache_creation_input_tokens")
        return self.usage["input_tokens"] + (read or 0) + (written or 0), self.usage["output_tokens"], read, written

    def pieces(self, event: Fields) -> Iterator[Piece]:
        for key in ("text", "partial_json", "thinking"):
            yield (event.get("index"), key), event.get("delta") or {}, key


class Gemini(Api):
    name, provider, conversation = "gemini", "google", ("contents", "systemInstruction")

    def read(self, event: Fields) -> None:
        self.model = event.get("modelVersion") or self.model
        self.usage = event.get("usageMetadata") or self.usage
        self.error = event.get("error") or self.error
        self.closing |= bool((event.get("promptFeedback") or {}).get("blockReason"))
        for candidate in (event.get("candidates") or ())[:1]:
            self.closing |= bool(candidate.get("finishReason"))
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._asks_for((part.get("functionCall") or {}).get("name"))

    def tokens(self) -> tuple[Any, Any, Any, Any]:
        usage = self.usage  # it leaves out what is zero
        given = usage["promptTokenCount"] + usage.get("toolUsePromptTokenCount", 0)
        made = usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
        return given, made, usage.get("cachedContentTokenCount"), None

    def pieces(self, event: Fields) -> Iterator[Piece]:
        for candidate in event.get("candidates") or ():
            for part in (candidate.get("content") or {}).get("parts") or ():
                yield (candidate.get("index"), part.get("thought")), part, "text"


_ROUTES: tuple[tuple[str, type[Api]], ...] = (
    (r"/chat/completions/?$", Chat),
    (r"/responses/?$", Responses),
    (r"/embeddings/?$", Embeddings),
    (r"/messages/?$", Messages),
    (r"/publishers/anthropic/models/(?!count-tokens)([^/:]+):(?:streamR|r)awPredict$", Messages),
    (r"/model/([^/]*anthropic[^/]*)/invoke(?:-with-response-stream)?$", Messages),
    (r"/([^/:]+):(?:streamG|g)enerateContent$", Gemini),
)


def route(path: str) -> tuple[type[Api], str | None] | None:
    """The API that may be at this path, and the model if the path names it."""
    for pattern, api in _ROUTES:
        if found := re.search(pattern, path):
            return api, found[1] if found.groups() else None
    return None
