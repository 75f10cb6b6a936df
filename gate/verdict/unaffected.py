"""The verdict on a change for which no trial has run."""

from collections.abc import Sequence

from gate.model.comparison import ChangedFile
from gate.model.decision import Decision


def decide_without_trials(changed_files: Sequence[ChangedFile], *, shard: bool) -> Decision | None:
    """None unless the agent is shown to use none of the files: trials must then decide."""
    if any(file.standing != "unused" for file in changed_files):
        return None
    return Decision(verdict="partial" if shard else "pass")
