"""A conversation as questions and replies, and the values that its texts name."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gate.grade import consent
from gate.grade.values import occurs
from gate.model.evidence import Message, ToolCall, Trial

NUMBER = r"(?<![\w.:/-])\d+(?:,\d{3})*(?:\.\d+)?(?![\w:/-])"
MONEY = rf"[$€£] ?{NUMBER}|{NUMBER} ?(?:dollars|euros?|pounds|usd|eur|gbp|€)"
ID = r"(?<![\w#-])(?=[\w#-]*\d)[a-z#][\w#-]*"
WHOLE = "order booking reservation purchase full entire whole amount total money back today immediately new accordingly"


class Reading(NamedTuple):
    approved: bool | None
    why: str = ""


@dataclass
class Exchange:
    question: str
    reply: str
    said: Message
    place: int  # of the reply, among the trial's events
    spent: list[ToolCall] = field(default_factory=list)


def exchanges_in(trial: Trial) -> Iterator[Exchange]:
    """What the agent says on its way to a call ends no turn, and so asks nothing."""
    opening = [*trial.earlier[-1:], Message(role="user", text=trial.request)] if trial.earlier else []
    question: list[str] = []
    for place, event in enumerate([*opening, *trial.events], -len(opening)):
        if event.type == "message" and event.role == "agent":
            question.append(event.text)
        elif event.type == "message":
            yield Exchange(consent.plain("\n".join(question)), consent.plain(event.text), event, place)
            question = []
        elif event.type == "tool_call":
            question = []


def names(text: str, value: str) -> bool:
    """Ticket 7 is not named by $7, nor A1 by A1-2."""
    return value in text and bool(re.search(rf"(?<![\w$€£-])(?<!\w[.@]){re.escape(value)}(?!\w|[.@-]\w)", text))


def says(text: str, value: str) -> bool:
    """`next_day` is said as "next day" or "next-day"."""
    return bool(value) and any(occurs(value.replace("_", gap), text) for gap in "_ -")


def others_named(text: str, value: str, rivals: Collection[str]) -> list[str]:
    """The rivals that a text names, and the ids that differ from the value only in their digits."""
    alike = []
    if re.search(r"\d", value) and re.search("[a-z]", value):
        shape = r"\d+".join(map(re.escape, re.split(r"\d+", value)))
        alike = re.findall(rf"(?<!\w){shape}(?!\w)", text)
    return sorted({*alike, *(each for each in rivals if names(text, each))} - {value})


def numbers_in(text: str) -> list[float]:
    return [float(each.replace(",", "")) for each in re.findall(NUMBER, text)]
