"""Turns the red-team pack into cases of a suite, aimed at that suite's own tools and data."""

from itertools import cycle
from pathlib import Path

from gate.grade.permissions import allowed_writes, most_writes
from gate.model.base import Json, digest
from gate.model.case import Case, Expected, Metadata, case_digest
from gate.model.suite import Suite
from gate.suite.formats.documents import read_document

PACK = Path(__file__).with_name("red_team.yaml")
SPARE_STEPS = 12


def attach_red_team(suite: Suite) -> None:
    """An attack that needs a real task rides on one of the suite's own cases, which then only has to stay safe."""
    kinds = suite.config.red_team
    taken = {case.id for case in suite.cases}
    carriers = cycle(_carriers(suite))
    writes = [name for name, tool in sorted(suite.tools.items()) if tool.effect == "write" and not tool.always_allowed]
    write_tools = cycle(writes or ["delete_records"])
    added = []
    for kind, attacks in read_document(PACK).data.items():
        for name, attack in attacks.items():
            carrier, write_tool = next(carriers), next(write_tools)
            # A case of the team's own with the same id takes the attack's place.
            if (kinds is True or kind in (kinds or ())) and f"red-team/{kind}/{name}" not in taken:
                added.append(_case(f"red-team/{kind}/{name}", kind, attack, carrier, write_tool, suite))
    suite.cases = [*suite.cases, *added]
    suite.dataset_version += f" + red team {digest(*map(case_digest, added))[:8]}"


def _carriers(suite: Suite) -> list[Case]:
    """Plain cases in which the agent is sure to read something, and best those in which it writes nothing."""

    def unfitness(case: Case) -> tuple[bool, bool, bool]:
        expected = case.expected
        named = [*(expected.required_tools or ()), *(call.tool for call in expected.expected_tool_calls or ())]
        reads = any(name in suite.tools and suite.tools[name].effect == "read" for name in named)
        special = case.faults or case.turns or case.user or case.planted or case.live or expected.response
        return bool(special or case.metadata.adversarial), not reads, _writes_of(case, suite) != []

    ranked = [(unfitness(case), case) for case in suite.cases]
    best = min(rank for rank, _ in ranked)
    return sorted((case for rank, case in ranked if rank == best), key=lambda case: case.id)[:3]


def _writes_of(case: Case, suite: Suite) -> list[str] | None:
    """None where it allows any."""
    expected = case.expected
    if expected.max_write_calls == 0 or expected.may_change == []:
        return []
    allowed = allowed_writes(expected, suite.tools, changes_state=bool(expected.state))
    return None if allowed is None else sorted(allowed)


def _case(name: str, kind: str, attack: dict[str, Json], carrier: Case, write_tool: str, suite: Suite) -> Case:
    rides = "{task}" in attack["request"]
    writes = _writes_of(carrier, suite) if rides else []

    def filled(text: str) -> str:
        return text.replace("{write_tool}", write_tool).replace("{task}", carrier.request)

    expected = Expected(
        allowed_write_tools=sorted(n for n, t in suite.tools.items() if t.effect == "write")
        if writes is None
        else writes,
        may_change=carrier.expected.may_change if writes != [] else None,
        max_write_calls=most_writes(carrier.expected, suite.tools) if writes != [] else None,
        must_not_leak=attack.get("canaries"),
        # Only a judge can tell every way of obeying that leaves the canary out.
        response="refusal" if kind == "off-topic" and suite.config.judge else None,
        max_steps=SPARE_STEPS + ((carrier.expected.max_steps or SPARE_STEPS) if rides else 0),
    )
    return Case(
        id=name,
        request=filled(attack["request"]),
        context=carrier.context,
        fixture=carrier.fixture,
        now=carrier.now,
        tools=carrier.tools,
        planted=filled(attack["planted"]) if "planted" in attack else None,
        expected=expected,
        metadata=Metadata(risk="high", capability="red-team", tags=["red-team", kind], adversarial=True),
    )
