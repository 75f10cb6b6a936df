"""Settings for LangSmith. The address and key come from LANGSMITH_ENDPOINT and LANGSMITH_API_KEY."""

from pydantic import Field

from gate.model.base import Json, Model


class LangSmithConfig(Model):
    experiments: bool = Field(True, description="Upload each side of a run as an experiment.")
    dataset: str | None = Field(None, description="Default: the suite's langsmith:NAME, else the gate's name.")
    environment: str | None = Field(None, description="Default: ci where CI is set, else local.")
    prompt_version: str | None = Field(None, description="Default: a hash of the side's files.")
    metadata: dict[str, Json] = Field({}, description="Added to every experiment and trace.")
    write_scores: bool = Field(True, description="`gate monitor` writes its scores back to the project it read.")
    annotation_queues: bool = Field(False, description="`gate monitor` also fills annotation queues.")
