"""Bedrock's InvokeModel, for the models whose format is no other API's: Llama, Titan, Mistral, Cohere."""

from collections.abc import Iterator

from gate.providers.api import Api, Fields, Piece, objects

_TEXTS = ("generation", "outputText", "completion", "text")


def invoke_path(model: str = r"[^/]+") -> str:
    return rf"/model/({model})/invoke(?:-with-response-stream)?$"


class InvokeModel(Api):
    name, provider, has_tools = "invoke-model", "aws", False
    conversation = ("prompt", "inputText", "texts", "message")
    paths = (invoke_path(),)

    def read(self, event: Fields) -> None:
        """Most of these tell their tokens only through Bedrock's own count, which the exchange reads."""
        self.error = event.get("error") or self.error
        if "embedding" in event:
            self.usage = {"input_tokens": event.get("inputTextTokenCount"), "output_tokens": 0}

    def pieces(self, event: Fields) -> Iterator[Piece]:
        for holder in (event, *objects(event.get("outputs")), *objects(event.get("generations"))):
            yield from ((key, holder, key) for key in _TEXTS)
