"""The page's half of this is in test_page.py."""

import re

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gate.model.text import visible
from gate.report.output import markdown
from gate.report.output.diff import case_lines
from gate.report.output.render import render
from gate.report.output.terminal import print_lines, print_summary
from tests.report.runs import HOSTILE, hostile_run, view_of

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
pieces = [*"`*_[]()<>&|~\\#-+=!$:@. \n1a", "```", "www.", "http://", "&amp;", "<b>", "---"]
texts = st.lists(st.sampled_from(pieces), min_size=1, max_size=8).map("".join).filter(str.strip)


def inline_tokens(source):
    return [child for token in PARSER.parse(source) for child in token.children or ()]


@given(texts)
@example(HOSTILE)
@example("12. a")
@settings(max_examples=400)
def test_any_text_reads_as_itself_in_a_paragraph(text):
    source = str(markdown.text(text))
    assert [token.type for token in PARSER.parse(source)] == ["paragraph_open", "inline", "paragraph_close"]
    (token,) = inline_tokens(source)
    assert token.content.replace("\u200b", "") == visible(text).replace("\n", " ").strip()
    assert not re.search(r"@\w|#\d", token.content)
    assert not re.search(r"://|www\.", source)


@given(texts)
@example(HOSTILE)
@settings(max_examples=200)
def test_any_text_reads_as_itself_as_code_in_a_table_and_in_a_block(text):
    tokens = inline_tokens(f"| {markdown.code(text)} | end |\n|---|---|")
    assert [token.content for token in tokens if token.type == "html_inline"] in ([], ["<code>", "</code>"])
    shown = "".join(token.content for token in tokens if token.type != "html_inline")
    assert shown == visible(text).replace("\n", " ") + "end"
    (block,) = PARSER.parse(str(markdown.fence(text)))
    assert block.content == visible(text) + "\n"


def test_the_markdown_report_holds_no_markup_link_or_mention_of_its_data():
    source = render("report.md.j2", view_of(*hostile_run()))
    tokens = inline_tokens(source)
    assert not [token for token in PARSER.parse(source) if token.type == "html_block"]
    assert {token.content for token in tokens if token.type == "html_inline"} == {"<code>", "</code>"}
    assert not {token.type for token in tokens} & {"link_open", "image", "em_open"}
    page = PARSER.render(source)
    assert "&lt;script&gt;window.broken=1&lt;/script&gt;" in page
    assert "<strong>bold" not in page
    assert page.count("<h1>") == 1
    assert "@someone" not in re.sub(r"<code.*?</code>", "", page, flags=re.DOTALL)
    assert source.replace("\n", "").isprintable()


def test_the_terminal_gets_no_escape_and_no_workflow_command(capsys):
    report, trials = hostile_run()
    print_summary(view_of(report, trials))
    print_lines(case_lines(report, lambda case, lane, round: trials[lane == "candidate"], HOSTILE))
    printed = capsys.readouterr().out
    assert r"\x1b[31m" in printed
    assert printed.replace("\n", "").isprintable()
    assert not re.search(r"^\s*::|##\[", printed, re.MULTILINE)
