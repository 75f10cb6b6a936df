"""Gemini's Live API. A call lasts until the model asks for a tool or ends its turn."""

from collections.abc import Hashable, Iterator

from gate.providers.api import Fields, Piece, SocketApi, ToolResult, objects
from gate.providers.apis.gemini import Gemini, field, results_of


class GeminiLive(Gemini, SocketApi):
    name, paths = "gemini-live", ()
    conversation = ("clientContent", "client_content", "toolResponse", "tool_response", "systemInstruction")
    socket_path = r"BidiGenerateContent"

    @classmethod
    def hosted_servers(cls, request: Fields) -> Iterator[str]:
        return super().hosted_servers(request.get("setup") or {})

    @classmethod
    def results_in(cls, request: Fields) -> Iterator[ToolResult]:
        return results_of(objects(field(field(request, "tool_response") or {}, "function_responses")))

    @classmethod
    def settings_in(cls, message: Fields) -> Fields:
        setup = message.get("setup")
        return {**setup, "model": setup["model"].rpartition("/")[2]} if setup else {}

    @classmethod
    def asks(cls, message: Fields) -> bool:
        ends_turn = field(field(message, "client_content") or {}, "turn_complete")
        return bool(ends_turn or field(message, "tool_response") or "text" in (field(message, "realtime_input") or {}))

    @classmethod
    def reply_of(cls, event: Fields) -> Hashable | None:
        said = event.get("serverContent") or {}
        is_part = "toolCall" in event or event.get("usageMetadata") or said.keys() - {"inputTranscription"}
        return "" if is_part else None

    @classmethod
    def acknowledgement(cls, message: Fields | None) -> Fields | None:
        return {"setupComplete": {}} if message and "setup" in message else None

    @classmethod
    def without_audio(cls, event: Fields) -> Fields:
        for part in _parts(event):
            if "inlineData" in part:
                part["inlineData"]["data"] = ""
        return event

    def read(self, event: Fields) -> None:
        said, asked = event.get("serverContent") or {}, (event.get("toolCall") or {}).get("functionCalls") or ()
        self.usage = event.get("usageMetadata") or self.usage
        parts = [*_parts(event), *({"functionCall": call} for call in asked)]
        self._read_content({"parts": parts}, said.get("groundingMetadata") or {})
        self.over |= bool(asked or said.get("turnComplete"))

    def pieces(self, event: Fields) -> Iterator[Piece]:
        for part in _parts(event):
            yield part.get("thought"), part, "text"
        yield "transcript", (event.get("serverContent") or {}).get("outputTranscription") or {}, "text"


def _parts(event: Fields) -> list[Fields]:
    return objects(((event.get("serverContent") or {}).get("modelTurn") or {}).get("parts"))
