"""Keeps text inert in GitHub's Markdown: no markup, link, mention, reference or broken table."""

import re
from collections.abc import Iterable

from markupsafe import Markup

from gate.model.text import visible

# Character references, unlike backslashes, also hold inside HTML such as <summary>.
_SYNTAX = re.compile(
    r"""[\\`*\[\]<>&|~]
    | (?<![^\W_])_ | _(?![^\W_])    # inside a word it is only an underscore
    | \$(?!\d) | :(?=//) | (?<=www)\. | !$
    | ^[-+](?!\w) | ^[=\#]""",
    re.VERBOSE | re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# GitHub finds mentions, references and emoji after it has parsed the Markdown, so only a real character parts them.
_NOTIFIES = re.compile(r"@(?=[\w&])|(?<!&)#(?=\d)|\bGH-(?=\d)|(?<!\w):(?=[\w+-]+:)", re.IGNORECASE)


def text(value: object) -> Markup:
    """On one line. Every `{{ value }}` of a Markdown template goes through this."""
    if isinstance(value, Markup):
        return value
    return Markup(_NOTIFIES.sub(r"\g<0>&#8203;", _escaped(_one_line(value).strip())))


def code(value: object, html: bool = False) -> Markup:
    """Safe in a table cell too. Pass `html` inside <summary>, where backticks mean nothing."""
    line = _one_line(value)
    if html or not line or line != line.strip() or re.search(r"[`|<]", line):
        return Markup(f"<code>{_escaped(line).replace('@', '&#64;')}</code>")
    return Markup(f"`{line}`")


def fence(value: object, language: str = "text") -> Markup:
    """A block that keeps its lines. It must start at the left margin."""
    body = visible(str(value))
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return Markup(f"{ticks}{language}\n{body}\n{ticks}")


def join(values: Iterable[object], separator: str = "") -> Markup:
    """Jinja's own would escape the values for HTML alone."""
    return Markup(separator.join(map(text, values)))


def prose(value: str) -> Markup:
    """Gate's own sentences, whose backticks mark code."""
    return Markup("".join(f"`{part}`" if index % 2 else _escaped(part) for index, part in enumerate(value.split("`"))))


def _one_line(value: object) -> str:
    return visible(str(value)).replace("\n", " ").replace("\t", " ")


def _escaped(line: str) -> str:
    line = _SYNTAX.sub(lambda found: f"&#{ord(found[0])};", line)
    return _LIST_NUMBER.sub(lambda found: f"{found[1]}&#{ord(found[2])};", line)
