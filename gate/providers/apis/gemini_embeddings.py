"""Gemini's embeddings, also on Vertex AI."""

from gate.providers.api import Api, Fields


class GeminiEmbeddings(Api):
    name, provider, has_tools = "gemini-embeddings", "google", False
    conversation = ("content", "requests", "instances")
    paths = (r"/([^/:]+):(?:embedContent|batchEmbedContents)$", r"/([^/:]*embedding[^/:]*):predict$")

    def read(self, event: Fields) -> None:
        self.usage, self.error = event.get("usageMetadata") or {}, event.get("error")
        if not self.usage and (predictions := event.get("predictions")):
            counts = [each["embeddings"]["statistics"]["token_count"] for each in predictions]
            self.usage = {"promptTokenCount": sum(counts)}
