"""What pages are built from.

Streamlit reads Markdown in nearly every label, so only gate's own words go there. Anyone else's text goes through
`draw`, which escapes it, or into a select box, which shows it as it is.
"""

from collections.abc import Sequence
from functools import cache
from math import ceil
from pathlib import Path

import streamlit as st
from jinja2 import Environment, FileSystemLoader

from gate.dashboard.runs import Run
from gate.dashboard.sources import Sources
from gate.model.text import shorten, visible
from gate.report.output.render import configured

ROWS_A_PAGE = 25
PERIODS = {"Last 30 runs": 30, "Last 100 runs": 100, "All runs": None}


@cache
def _templates() -> Environment:
    return configured(Environment(loader=FileSystemLoader(Path(__file__).parent / "templates")), is_markdown=False)


def draw(name: str, *values: object) -> None:
    """Draws a macro: `runs.table` is `table` in templates/runs.html.j2, and a bare name is in common.html.j2."""
    file, _, macro = name.rpartition(".")
    html = getattr(_templates().get_template(f"{file or 'common'}.html.j2").module, macro)(*values)
    st.html(f'<div class="gate">{visible(html)}</div>'.replace("\n", "&#10;"))  # Streamlit would dedent the lines


def plain(text: str) -> str:
    """For an option of a select box."""
    return shorten(" ".join(visible(text).split()), 100)


def paged_table(macro: str, rows: Sequence[object], key: str, *values: object) -> None:
    """Draws the macro with one page of the rows, and the buttons that turn it."""
    last = ceil(len(rows) / ROWS_A_PAGE)
    number = max(1, min(int(st.session_state.get(f"page-{key}", 1)), last))
    draw(macro, rows[(number - 1) * ROWS_A_PAGE : number * ROWS_A_PAGE], *values)
    if last > 1:
        with st.container(horizontal=True, vertical_alignment="center"):
            for label, to in (("Previous", number - 1), ("Next", number + 1)):
                turn = {"on_click": st.session_state.update, "args": ({f"page-{key}": to},)}
                st.button(label, key=f"{label}-{key}", disabled=not 1 <= to <= last, **turn)
            st.text(f"Page {number:,} of {last:,}")


def choose_runs(sources: Sources, runs: list[Run], *, with_period: bool = True) -> tuple[str, list[Run]]:
    """One gate's name and runs. A control is drawn only where there is something to choose."""
    gates = sorted({run.gate for run in runs}, key=lambda name: (name != sources.setup.config.name, name))
    gate, most = gates[0] if gates else sources.setup.config.name, None
    kept = {"width": 220, "persist_state": "session"}
    with st.container(horizontal=True):
        if len(gates) > 1:
            gate = st.selectbox("Gate", gates, format_func=plain, key="gate", **kept)
        runs = [run for run in runs if run.gate == gate]
        if with_period and len(runs) > 30:
            most = PERIODS[st.selectbox("Period", PERIODS, key="period", **kept)]
    return gate, runs[:most]
