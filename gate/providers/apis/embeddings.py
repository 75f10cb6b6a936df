"""OpenAI's embeddings."""

from gate.providers.api import Api, Fields
from gate.providers.usage import Tokens, read_usage


class Embeddings(Api):
    name, provider, conversation, has_tools = "embeddings", "openai", ("input",), False
    paths = (r"/embeddings/?$",)

    def read(self, event: Fields) -> None:
        self.model, self.usage, self.error = event.get("model"), event.get("usage") or {}, event.get("error")

    def tokens(self) -> Tokens:
        return read_usage({"prompt_tokens": self.usage.get("total_tokens"), **self.usage, "output_tokens": 0})
