"""Settings for LangSmith."""

from gate.model.base import Model


class LangSmithConfig(Model):
    experiments: bool = True
