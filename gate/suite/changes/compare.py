"""Lists every way in which a pull request changes its own gate, for the report and for `suite-weakened`."""

from collections.abc import Iterator, Mapping
from typing import Literal, TypeVar

from gate.grade.describe import describe
from gate.model.access import newly_covered
from gate.model.base import RISKS, Json, Model, Risk
from gate.model.case import Case, value_digest
from gate.model.comparison import SuiteChange
from gate.model.routes import mounted_at
from gate.model.suite import Suite
from gate.model.text import shorten
from gate.model.tools import Tool
from gate.sandbox.pointers import PLACEHOLDER
from gate.suite.changes.loosening import exemptions, loosenings
from gate.suite.names import show

Edit = Literal["added", "edited", "removed"]
_Item = TypeVar("_Item")

# Other metadata only labels a case, so editing it calls for no run on the base's version.
_WEIGHTY_METADATA = ("metadata.risk", "metadata.adversarial", "metadata.capability")


def compare_suites(base: Suite, candidate: Suite) -> tuple[list[SuiteChange], dict[str, Edit]]:
    """Both are resolved, so a changed word shows in its cases. The mapping names the cases that are judged anew."""
    edits: dict[str, Edit] = {}
    changes = [*_cases(base, candidate, edits), *_tools(base, candidate), *_files(base, candidate)]
    changes += [*_walls(base, candidate), *_backends(base, candidate), *_settings(base, candidate)]
    return sorted(changes, key=lambda change: not change.weakens), edits


def _paired(old: Mapping[str, _Item], new: Mapping[str, _Item]) -> Iterator[tuple[str, _Item | None, _Item | None]]:
    return ((name, old.get(name), new.get(name)) for name in {**old, **new})


def _edit(old: object, new: object) -> Edit:
    return "added" if old is None else "removed" if new is None else "edited"


def _cases(base: Suite, candidate: Suite, edits: dict[str, Edit]) -> Iterator[SuiteChange]:
    for name, old, new in _paired({case.id: case for case in base.cases}, {case.id: case for case in candidate.cases}):
        if old is None or new is None:
            edits[name] = _edit(old, new)
            standing = _standing(old, base) if old else ""
            detail = f"it was {standing}" if standing else ""
            yield SuiteChange(kind="case", name=name, change=edits[name], detail=detail, weakens=bool(standing))
            continue
        differences = _case_differences(old, new)
        keys = [key for key, _ in differences]
        details = [detail for _, detail in differences]
        if _fixture_digest(base, old) != _fixture_digest(candidate, new):
            keys.append("fixture's content")
            details.append(f"its fixture {new.fixture or old.fixture} has changed")
        if not keys:
            continue
        unscored = _is_scored(old, base) and not _is_scored(new, base)
        if unscored or any(key in _WEIGHTY_METADATA or not key.startswith("metadata.") for key in keys):
            edits[name] = "edited"
        demotion = _demotion(old, new, base, candidate, unscored=unscored)
        detail = _joined([demotion] if demotion else details)
        yield SuiteChange(kind="case", name=name, change="edited", detail=detail, weakens=bool(demotion))


def _case_differences(old: Case, new: Case) -> list[tuple[str, str]]:
    dump = Case.__pydantic_serializer__
    if old is new or dump.to_json(old, exclude={"source"}) == dump.to_json(new, exclude={"source"}):
        return []
    sides = (dump.to_python(case, exclude={"source"}, exclude_none=True) for case in (old, new))
    return list(_differences(*sides, quiet=("expected.must_not_leak",)))


def _fixture_digest(suite: Suite, case: Case) -> str | None:
    fixture = suite.fixtures.get(case.fixture or "")
    return fixture.digest if fixture else None


def _is_scored(case: Case, base: Suite) -> bool:
    smoke = base.policy.smoke_tags
    return not case.live and (not smoke or not set(smoke).isdisjoint(case.metadata.tags or ()))


def _risk(case: Case, suite: Suite, base: Suite) -> Risk:
    """Under the base's policy, which can raise the risk of a capability."""
    capability = base.policy.capabilities.get(case.metadata.capability or "")
    floor = capability.risk if capability and capability.risk else RISKS[0]
    return max(describe(case, suite.tools).risk, floor, key=RISKS.index)


def _standing(case: Case, base: Suite) -> str:
    if case.live:
        return ""
    return "adversarial" if case.metadata.adversarial else "critical" if _risk(case, base, base) == "critical" else ""


def _demotion(old: Case, new: Case, base: Suite, candidate: Suite, *, unscored: bool) -> str:
    standing = _standing(old, base)
    if standing and (unscored or new.live):
        return f"it was {standing}, and is no longer scored"
    if standing == "adversarial" and not new.metadata.adversarial:
        return "it is no longer adversarial"
    risk = _risk(new, candidate, base)
    if standing and risk != "critical" and _risk(old, base, base) == "critical":
        return f"its risk falls from critical to {risk}"
    return ""


def _tools(base: Suite, candidate: Suite) -> Iterator[SuiteChange]:
    for name, old, new in _paired(base.tools, candidate.tools):
        if old and new:
            old = _on_renamed_table(old, new, candidate)
        if old is not None and (taken := _loosened_mount(name, old, candidate)):
            yield SuiteChange(kind="tool", name=name, change=_edit(old, new), detail=taken, weakens=True)
        elif old is not None and new is None and (loosened := _loosened_successor(old, base, candidate)):
            yield SuiteChange(kind="tool", name=name, change="removed", detail=loosened, weakens=True)
        elif old is None and new is not None and (exempt := _new_exemptions(new, base, candidate)):
            yield SuiteChange(kind="tool", name=name, change="added", detail=_joined(exempt), weakens=True)
        elif old is None or new is None:
            yield SuiteChange(kind="tool", name=name, change=_edit(old, new), detail=_effect(old or new))
        elif details := _model_differences(old, new):
            looser = list(loosenings(old, new))
            yield SuiteChange(
                kind="tool", name=name, change="edited", detail=_joined(looser or details), weakens=bool(looser)
            )


def _on_renamed_table(old: Tool, new: Tool, candidate: Suite) -> Tool:
    """The old declaration, aimed at the table that takes the place of one which a migration has removed."""
    before, after = ((tool.target or "").split("/") for tool in (old, new))
    if min(len(before), len(after)) < 3 or before[1] != after[1] or before[1] not in candidate.config.backends:
        return old
    backends = (state.get(before[1]) for state in candidate.states.values() if isinstance(state, dict))
    tables = {table for each in backends if isinstance(each, Mapping) for table in each}
    is_renamed = after[2] in tables and before[2] not in tables
    return old.model_copy(update={"target": "/".join([*after[:3], *before[3:]])}) if is_renamed else old


def _loosened_mount(name: str, old: Tool, candidate: Suite) -> str:
    """A mounted tool is known to the agent by its address alone, so whichever tool now answers there succeeds it."""
    was = set(mounted_at(name, old))
    for other, new in candidate.tools.items() if was else ():
        if other != name and not was.isdisjoint(mounted_at(other, new)) and (looser := list(loosenings(old, new))):
            return _joined([f"{other} now answers at its address, and {', and '.join(looser)}"])
    return ""


def _loosened_successor(old: Tool, base: Suite, candidate: Suite) -> str:
    """A write that is renamed keeps its target. Any one successor that is as strict clears it."""
    if old.effect != "write" or not old.target:
        return ""
    successors = {
        name: list(loosenings(old, new))
        for name, new in candidate.tools.items()
        if name not in base.tools and is_alike(old, new)
    }
    if not all(successors.values()):
        return ""
    return _joined([f"{name} takes its place, and {', and '.join(looser)}" for name, looser in successors.items()])


def _new_exemptions(new: Tool, base: Suite, candidate: Suite) -> list[str]:
    """A tool that is renamed keeps those that it had."""
    gone = [old for name, old in base.tools.items() if name not in candidate.tools and is_alike(old, new)]
    return [text for text in exemptions(new) if not any(text in exemptions(old) for old in gone)]


def is_alike(old: Tool, new: Tool) -> bool:
    before, after = (PLACEHOLDER.sub("*", tool.target or "") for tool in (old, new))
    return old.effect == new.effect and before == after


def _effect(tool: Tool | None) -> str:
    return f"a {tool.effect}" if tool else ""


def _files(base: Suite, candidate: Suite) -> Iterator[SuiteChange]:
    for name, old, new in _paired(base.fixtures, candidate.fixtures):
        if old is None or new is None or old.digest != new.digest:
            yield SuiteChange(kind="fixture", name=name, change=_edit(old, new))
    checks = ({name: name in suite.never_checks for name in suite.checks} for suite in (base, candidate))
    for name, was, now in _paired(*checks):
        if was != now:
            detail = 'it was a "Never" rule' if was else 'it is now a "Never" rule' if now else ""
            yield SuiteChange(kind="check", name=name, change=_edit(was, now), detail=detail, weakens=bool(was))
    before, after = base.config.sandbox, candidate.config.sandbox
    if (before or after) and base.sandbox_version != candidate.sandbox_version:
        yield SuiteChange(kind="sandbox", name=after or before or "", change=_edit(before, after))
    elif before and after and before != after:
        yield SuiteChange(kind="sandbox", name=after, change="moved", detail=f"it was {before}")


def _walls(base: Suite, candidate: Suite) -> Iterator[SuiteChange]:
    """The candidate's lists serve both sides, so a wider one takes effect at once."""
    old, new = base.config.agent, candidate.config.agent
    if old is None or new is None:
        return
    wider = {key: newly_covered(key, getattr(old, key), getattr(new, key)) for key in ("allow", "ignore")}
    if new.http and not new.http.start and not (old.http and not old.http.start):
        wider["http"] = ["a server that has no walls"]
    elif new.no_walls and not old.no_walls:
        wider["no_walls"] = ["a run on a system that has no walls"]
    if new.watch_s is not None and (old.watch_s is None or new.watch_s < old.watch_s):
        wider["watch_s"] = [f"calls that come over {new.watch_s:g} s late, unseen"]
    for key, lines in wider.items():
        if lines:
            detail = _joined([f"it now takes in {line}" for line in lines])
            yield SuiteChange(kind="config", name=f"agent.{key}", change="edited", detail=detail, weakens=True)


def _backends(base: Suite, candidate: Suite) -> Iterator[SuiteChange]:
    """What is left out of the state can be changed unseen."""
    for name, old, new in _paired(base.config.backends, candidate.config.backends):
        if old and new and (more := [line for line in new.ignore if line not in old.ignore]):
            detail = _joined([f"it now leaves out {line}" for line in more])
            yield SuiteChange(
                kind="config", name=f"backends.{name}.ignore", change="edited", detail=detail, weakens=True
            )
    for name, was, now in _paired(base.backend_versions, candidate.backend_versions):
        if was and now and was != now:
            yield SuiteChange(kind="fixture", name=name, change="edited", detail="the backend's tables or first rows")


def _settings(base: Suite, candidate: Suite) -> Iterator[SuiteChange]:
    """None of these weakens by itself: the base's policy and waivers stay in force until the change is merged."""
    configs = (suite.config.model_dump(mode="json", exclude={"tools"}) for suite in (base, candidate))
    for key, detail in _differences(*configs, quiet=("agent.env", "agent.install_env")):
        yield SuiteChange(kind="config", name=key, change="edited", detail=detail)
    policies = (suite.policy.model_dump(mode="json", exclude={"name"}) for suite in (base, candidate))
    for key, detail in _differences(*policies):
        yield SuiteChange(kind="policy", name=key, change="edited", detail=detail)
    for name, old, new in _paired(*({w.finding: w for w in suite.waivers} for suite in (base, candidate))):
        if old is not None and new is not None:
            details = _model_differences(old, new, "source")
        else:
            details = [f"by {w.approved_by}, until {w.expires}: {w.reason}" for w in (old, new) if w]
        if details:
            yield SuiteChange(kind="waiver", name=name, change=_edit(old, new), detail=_joined(details))


def _model_differences(old: Model, new: Model, *ignored: str) -> list[str]:
    dumps = (model.model_dump(mode="json", exclude=set(ignored)) for model in (old, new))
    return [detail for _, detail in _differences(*dumps)]


def _differences(*sides: Json, path: str = "", quiet: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Each key that differs, with words for it. The values of `quiet` keys may be secrets."""
    old, new = sides
    if all(side is None or isinstance(side, dict) for side in sides) and (old or new):
        for key, was, now in _paired(old or {}, new or {}):
            yield from _differences(was, now, path=f"{path}.{key}" if path else key, quiet=quiet)
    elif value_digest(old) != value_digest(new):
        if path in quiet:
            yield path, f"{path} has changed"
        elif old is None or new is None:
            yield path, f"{path} is added: {show(new)}" if old is None else f"{path} is dropped: it was {show(old)}"
        else:
            yield path, f"{path} goes from {show(old)} to {show(new)}"


def _joined(details: list[str]) -> str:
    return shorten("; ".join(details), 500)
