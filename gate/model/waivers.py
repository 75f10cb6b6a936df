"""Recorded exceptions to the verdict."""

from datetime import date, datetime
from typing import Literal

from gate.model.base import Model


class Waiver(Model):
    finding: str  # a finding's id, `RULE:*`, or `all`
    reason: str
    approved_by: str
    expires: date | None  # it holds through this day, UTC
    approved_at: datetime | None = None
    commit: str | None = None  # the commit that a comment named
    source: str | None = None  # file and line, or the comment's address
    defect: str | None = None  # why it waives nothing, where its reader already knows


class WaiverUse(Model):
    waiver: Waiver
    status: Literal["applied", "unused", "expired", "refused"]
    why: str = ""
    findings: list[str] = []
