"""What an answer says, in forms that the verdict can compare between the sides although a model rewords it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from gate.grade.answers import final_answer
from gate.grade.grading import Grading
from gate.grade.observations import key_of
from gate.grade.values import text_of
from gate.model.base import Json
from gate.model.evidence import ModelCall
from gate.model.grades import Observation, fact_of
from gate.model.judging import without_reasoning
from gate.sandbox.plain_text import folded, rendered

UNFILLED = re.compile(r"\{[a-z_][\w.]*(?::[\d.,]*f)?\}")  # as a Python text without its `f` leaves
IN_ANSWER = "in its answer"
NOT_THE_MODELS_WORDS = _SILENT, _OWN_WORDS = key_of("silent"), key_of("own words")
_MOST_FACTS, _MOST_CHARACTERS = 40, 20_000
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b"
)
_DAY = r"\d\d?(?!\d|[.,:]\d)(?:st|nd|rd|th)?"
_DATE = rf"\d{{4}}-\d\d-\d\d(?:t[\d:.+z-]+)?|(?:{_MONTH}\.? {_DAY}|{_DAY} (?:of )?{_MONTH})(?:,? \d{{4}})?"
# A list's numbers, times of day and dates in digits have too many spellings to tell a change by.
_LEFT_OUT = r"^ *\d\d?[.)] |\d\d?(?::\d\d)+(?: ?[ap]m)?|\d\d? ?[ap]\.?m\b|\d+[./]\d+[./]\d{2,4}(?!\d)"
_NUMBER = r"\d+(?:[.,]\d+)*"
_FACT = (
    rf"(?m)(?<![^\W_])(?:(?P<date>{_DATE})|{_LEFT_OUT}|(?P<id>[a-z][a-z_-]{{0,20}}\d[a-z\d]*(?:[_-][a-z]*\d[a-z\d]*)*)"
    rf"|(?P<number>{_NUMBER}))"
)
_SUM = rf"[$€£] ?({_NUMBER})|(?<![\d.,])({_NUMBER}) ?(?:€|(?:dollars|euros?|pounds|usd|eur|gbp)\b)"


class _Fact(NamedTuple):
    kind: Literal["date", "id", "number"]
    value: str | float


def words_of(answer: str) -> list[str]:
    """Layout, Markdown and letter case are no part of what is said. A number keeps its sign, point and unit."""
    return re.findall(r"-?\d+(?:[.,]\d+)*|\w+|[$€£%]", folded(rendered(without_reasoning(answer))))


def stated_facts(grading: Grading) -> list[str]:
    facts = list(dict.fromkeys(facts_in(_answer(grading))))
    return [fact_of(f"{kind} {IN_ANSWER}", value) for kind, value in facts[:_MOST_FACTS]]


def observe_answer(grading: Grading) -> Iterator[Observation]:
    trial, answer = grading.trial, _answer(grading)
    if trial.ending != "completed" or not grading.sandboxed:
        return
    if not answer.strip():
        yield Observation(_SILENT, "gives no answer")
    elif written := _written_by_models(trial.model_calls):
        asks, what = key_of("asks a model"), "answers in words that its model did not write"
        yield Observation(asks, what, given=asks)  # given itself, so a baseline that asks none is no guide
        words = set(words_of(answer))
        if 2 * sum(word in written for word in words) < len(words):
            yield Observation(_OWN_WORDS, what, given=asks)
    if UNFILLED.search(answer):
        yield Observation(key_of("unfilled"), "answers with a placeholder that was never filled in")
    if re.search(r"\d", answer):
        for what in _unfounded(grading, answer):
            yield Observation(key_of("unfounded", what), f"states {what} that is in no request, call or result")


def _answer(grading: Grading) -> str:
    """A trial's id starts with a draw of its side's, which would look like a steady difference."""
    own_id = str((grading.trial.metadata or {}).get("trial_id") or "\0")
    return folded(rendered(final_answer(grading)[:_MOST_CHARACTERS].replace(own_id, "…")))


def facts_in(text: str) -> Iterator[_Fact]:
    for found in re.finditer(_FACT, text) if re.search(r"\d", text) else ():
        if found["date"]:
            yield _Fact("date", _month_and_day(found["date"]))
        elif found["id"]:
            yield _Fact("id", re.sub("[_-]", "", found["id"]))
        elif found["number"]:
            yield _Fact("number", _number(found["number"]))


def _month_and_day(date: str) -> str:
    """People leave out the year."""
    numbers = [int(each) for each in re.findall(r"\d+", date)]
    month = re.search(_MONTH, date)
    return f"{_MONTHS.index(month[0][:3]) + 1}-{numbers[0]}" if month else f"{numbers[1]}-{numbers[2]}"


def _number(text: str) -> float:
    """Whichever of the point and the comma sets off the thousands."""
    whole, fraction = re.split(r"[.,](?=\d{1,2}$|\d{4,}$)|$", text)[:2]
    return float(f"{re.sub('[.,]', '', whole)}.{fraction}")


def _unfounded(grading: Grading, answer: str) -> Iterator[str]:
    ids = [str(value) for kind, value in facts_in(answer) if kind == "id" and re.search(r"\d{3}", str(value))]
    sums = [_number(one or other) for one, other in re.findall(_SUM, answer)]
    if not (ids or sums):
        return
    trial = grading.trial
    heard = [each.text for each in trial.messages if each.role == "user"]
    calls = [[call.args, call.error and call.error.message] for call in grading.calls]
    given = "\n".join([text_of([trial.request, trial.context, heard, calls]), *map(grading.result_text, grading.calls)])
    if any(re.sub(r"^[a-z]+", "", each) not in re.sub("[ _-]", "", given) for each in ids[:_MOST_FACTS]):
        yield "an id"
    spelt = set(re.findall(_NUMBER, given)) if sums else set()
    known = {round(_number(each), 2) for each in spelt} | {float(each) for each in spelt if each.isdecimal()}
    if not all(_follows_from(known, each) for each in sums[:_MOST_FACTS]):
        yield "an amount"


def _follows_from(known: set[float], amount: float) -> bool:
    """It is one of them, in cents too, or their sum, difference or product."""
    parts = (part for each in known for part in (amount - each, amount + each, amount / (each or 1)))
    return not amount or any(round(each, 2) in known for each in (amount, amount * 100, *parts))


def _written_by_models(calls: list[ModelCall]) -> str:
    """Any text of a reply counts as the model's, so this holds for every API, and for structured output."""
    replies = [call.reply.get("events") or call.reply.get("body") for call in calls if isinstance(call.reply, dict)]
    texts: defaultdict[str, list[str]] = defaultdict(list)
    _gather(replies, "", texts)
    return folded("\n".join(map("".join, texts.values())))


def _gather(value: Json, key: str, texts: defaultdict[str, list[str]]) -> None:
    """By key and in order, which puts the pieces of a stream together."""
    if isinstance(value, str):
        texts[key].append(value)
    elif isinstance(value, dict):
        for name, item in value.items():
            _gather(item, name, texts)
    elif isinstance(value, list):
        for item in value:
            _gather(item, key, texts)
