"""The review queue: one trace at a time, and the form that labels it."""

from collections import Counter
from datetime import UTC, datetime

import streamlit as st

from gate.dashboard.screens.production import has_history
from gate.dashboard.sources import Sources
from gate.dashboard.widgets import draw, plain
from gate.model.base import digest
from gate.model.evidence import Trial
from gate.model.problems import GateError
from gate.model.text import shorten, visible
from gate.monitor.review.queue import CORRECT, QUEUES, STEP_LABELS, QueuedTrace, ReviewQueue, account_name, open_queue
from gate.report.paths.steps import trial_steps

MOST_OFFERED = 200
MOST_STEPS = 500
MOST_CHARACTERS = 4000


def show(sources: Sources) -> None:
    draw("heading", "Review", "The most pressing trace comes first. `gate promote ID` makes a labelled one a case.")
    if not has_history(sources):
        return
    with open_queue(sources.setup) as queue:
        waiting = queue.items()
        draw("production.queues", QUEUES, Counter(item.queue for item in waiting))
        item = _choose(queue, waiting)
        with st.container():
            if done := st.session_state.get("labelled"):
                draw("production.saved", *done)
        if item is None:
            draw("empty", "Nothing to review", "No trace is in this list.")
            return
        trial = queue.trial(item)
        path, side = st.columns([2, 1], gap="medium")
        with path:
            steps, at = trial_steps(trial, MOST_CHARACTERS), datetime.fromtimestamp(item.at, UTC)
            draw("production.trace", item, at, trial.request, steps, MOST_STEPS)
        with side:
            if sources.options.read_only:
                draw("note", "This dashboard is read-only. `gate review label` gives a label.")
            else:
                _form(queue, item, trial)


def _choose(queue: ReviewQueue, waiting: list[QueuedTrace]) -> QueuedTrace | None:
    optional = {"index": None, "placeholder": "All", "format_func": plain, "width": 170}
    with st.container(horizontal=True):
        shown = st.segmented_control("Show", ("Waiting", "Labelled"), default="Waiting", required=True, key="show")
        items = waiting if shown == "Waiting" else queue.items(labelled=True)
        name = st.selectbox("Queue", QUEUES, key="queue", **optional)
        capability = st.selectbox("Capability", sorted({item.capability for item in items}), key="of", **optional)
        owners = sorted({item.owner for item in items if item.owner})
        owner = st.selectbox("Owner", owners, key="owner", **optional) if owners else None
        chosen = {
            item.id: item
            for item in items
            if name in (None, item.queue) and capability in (None, item.capability) and owner in (None, item.owner)
        }
        if not chosen:
            return None
        # The trace being read stays, however many more pressing ones arrive.
        view = f"trace-{digest(repr((shown, name, capability, owner)))}"
        offered = list(chosen)[:MOST_OFFERED]
        current = st.session_state.get(view)
        st.session_state[view] = current = current if current in chosen else offered[0]
        offered += [] if current in offered else [current]
        names = {each: _name(chosen[each]) for each in offered}
        return chosen[st.selectbox("Trace", offered, format_func=names.get, key=view)]


def _name(item: QueuedTrace) -> str:
    return f"{plain(item.id)} · {item.label.name if item.label else item.queue} · {plain(item.capability)}"


def _form(queue: ReviewQueue, item: QueuedTrace, trial: Trial) -> None:
    given, key = item.label, digest(item.id)
    calls = {number: f"{number}. {plain(call.tool)}" for number, call in enumerate(trial.calls, 1)}
    with st.form(f"label-{key}", enter_to_submit=False):
        labels = list(queue.labels)
        at = labels.index(given.name) if given and given.name in labels else None
        name = st.selectbox("Label", labels, at, plain, f"name-{key}", placeholder="What happened?")
        at = given.first_bad_step - 1 if given and given.first_bad_step in calls else None
        step = st.selectbox("First bad step", calls, at, calls.get, f"step-{key}", placeholder="None")
        note = st.text_area("Note", given.note if given else "", key=f"note-{key}", max_chars=MOST_CHARACTERS)
        known = st.session_state.get("reviewer") or account_name()
        reviewer = st.text_input("Reviewer", known, key=f"reviewer-{key}").strip()
        if not st.form_submit_button("Save label", type="primary", width="stretch"):
            return
        if name is None or not reviewer:
            draw("mistake", "Choose a label." if name is None else "Give the reviewer's name.")
        elif name in STEP_LABELS and step is None:
            draw("mistake", f"{name} blames one call, so choose the first bad step.")
        else:
            reviewer = visible(shorten(reviewer, 100))
            try:
                queue.label(item, name, None if name == CORRECT else step, note, reviewer)
            except GateError as error:
                draw("mistake", error.problems[0].message)
                return
            st.session_state.update(labelled=(item.id, name), reviewer=reviewer)
            st.rerun()
