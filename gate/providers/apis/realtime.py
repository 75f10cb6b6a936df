"""OpenAI's Realtime API. Its replies have the form of Responses; the conversation and the tools are the session's."""

from collections.abc import Hashable, Iterator

from gate.providers.api import Fields, ToolResult
from gate.providers.apis.responses import Responses

_TRANSCRIBED = "conversation.item.input_audio_transcription.completed"  # by another model, which is paid apart


class Realtime(Responses):
    name, conversation, paths = "realtime", ("item", "response", "instructions"), ()
    socket_path = r"/realtime/?$"

    @classmethod
    def hosted_servers(cls, request: Fields) -> Iterator[str]:
        for key in ("session", "response"):
            yield from super().hosted_servers(request.get(key) or {})

    @classmethod
    def results_in(cls, request: Fields) -> Iterator[ToolResult]:
        return super().results_in({"input": [request.get("item"), *(request.get("response") or {}).get("input", ())]})

    @classmethod
    def settings_in(cls, message: Fields) -> Fields:
        session = message.get("session") or {}
        return {key: session[key] for key in ("model", "instructions", "tools") if key in session}

    @classmethod
    def reply_of(cls, event: Fields) -> Hashable | None:
        if event["type"] in ("error", _TRANSCRIBED):
            return str(event["type"])
        reply: str | None = event.get("response_id") or (event.get("response") or {}).get("id")
        return reply

    @classmethod
    def acknowledgement(cls, message: Fields | None) -> Fields | None:
        if message is None:
            return {"type": "session.created", "event_id": "", "session": {"type": "realtime"}}
        return {**message, "type": "session.updated", "event_id": ""} if "session" in message else None

    @classmethod
    def without_audio(cls, event: Fields) -> Fields:
        return {**event, "delta": ""} if event["type"].endswith("audio.delta") else event

    def read(self, event: Fields) -> None:
        super().read(event)
        if event["type"] == _TRANSCRIBED:
            self.model, self.usage, self.over = "transcription", event.get("usage") or {}, True
