"""Groups of cases that are figured and tested on their own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gate.verdict.case_record import CaseRecord

MOST_VALUES = 50
_ALWAYS_SLICED = ("capability", "risk")


@dataclass(frozen=True, eq=False)
class CaseGroup:
    records: Sequence[CaseRecord]
    dimension: str = ""  # empty for the whole suite
    value: str = ""

    @property
    def suffix(self) -> str:
        """What a finding's id ends in."""
        return f":{self.dimension}={self.value}" if self.dimension else ""

    @property
    def where(self) -> str:
        return f" where {self.dimension} is {self.value}" if self.dimension else ""


def find_slices(records: Sequence[CaseRecord]) -> list[CaseGroup]:
    members: defaultdict[str, defaultdict[str, list[CaseRecord]]] = defaultdict(lambda: defaultdict(list))
    for record in records:
        members["risk"][record.rules.risk].append(record)
        if record.info.capability is not None:
            members["capability"][record.info.capability].append(record)
        for dimension, values in record.info.slices.items():
            if dimension not in _ALWAYS_SLICED:
                for value in values:
                    members[dimension][value].append(record)
    return [
        CaseGroup(group, dimension, value)
        for dimension, by_value in sorted(members.items())
        if dimension in _ALWAYS_SLICED or not _is_identifier([len(group) for group in by_value.values()])
        for value, group in sorted(by_value.items())
    ]


def tested_slices(slices: Sequence[CaseGroup], suite: CaseGroup) -> list[tuple[CaseGroup, float]]:
    """Each distinct slice of two or more cases, with its share of the slices' false-block rate.

    The slice of all cases that may write gets half.
    """
    distinct: dict[frozenset[CaseRecord], CaseGroup] = {}
    for group in sorted(slices, key=lambda group: group.dimension not in ("path", *_ALWAYS_SLICED)):
        if 1 < len(group.records) < len(suite.records):
            distinct.setdefault(frozenset(group.records), group)
    writing = distinct.pop(frozenset(record for record in suite.records if record.info.writes), None)
    others = [(group, (0.5 if writing else 1) / len(distinct)) for group in distinct.values()]
    return [(writing, 0.5 if others else 1), *others] if writing else others


def _is_identifier(sizes: Sequence[int]) -> bool:
    """Such as a ticket's number: nearly every case has a value of its own."""
    return len(sizes) > MOST_VALUES or (len(sizes) > 5 and sum(sizes) < 1.5 * len(sizes))
