"""Loads DeepEval so that it reads no settings from the working directory, writes nothing and reports to nobody."""

import contextlib
import io
import os
from functools import cache
from importlib import import_module
from typing import Any

_SETTINGS = {
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "DEEPEVAL_DISABLE_LEGACY_KEYFILE": "1",
    "DEEPEVAL_CACHE_FOLDER": os.devnull,  # else ./.deepeval, which a pull request can write, is read for settings
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_FILE_SYSTEM": "READ_ONLY",
}
_CLEARED = ("CONFIDENT_API_KEY", "DEEPEVAL_EVAL_MODE", "DEEPEVAL_UPDATE_WARNING_OPT_IN", "DEEPEVAL_VERBOSE_MODE")


@cache
def metric_classes() -> dict[str, Any]:
    """DeepEval's single-turn metrics, by name without `Metric`. Call this before any other import from DeepEval."""
    os.environ.update(_SETTINGS)
    for name in _CLEARED:
        os.environ.pop(name, None)
    with contextlib.redirect_stdout(io.StringIO()):  # it announces that it is read-only
        metrics = import_module("deepeval.metrics")
    return {
        name.removesuffix("Metric"): found
        for name, found in vars(metrics).items()
        if isinstance(found, type) and issubclass(found, metrics.BaseMetric) and found is not metrics.BaseMetric
    }
