"""What a label says of the value beside it: a key, a tag, a flag or a column's heading."""

import re
from collections.abc import Iterator

from gate.masking.stated import stated_at
from gate.model.labels import Label, label_of

# In a mapping under `credentials` or `token`, these keys hold no secret.
ABOUT_A_SECRET = re.compile(
    r"(?i).*(id|name|type|_at|time|date|url|uri|host|user|email|scopes?)|expir.*|created|regex|pattern"
)

# Every name that counts in text holds one of these, and most texts hold none.
_HINT = re.compile(
    r"p(?:ass|w|in|hone)|s(?:ec(?:ret|urity)|sn|ocial|enha)|ke(?:y|nnwort)|t(?:oken|el)|authoriz"
    r"|c(?:o(?:okie|de|ntraseña)|redential|v[vc]|ell)|otp|mobile|fax|wachtwoord"
)
_NAME_END = re.compile(r"[\w-]*+")
_NAME_START = re.compile(r"[\w-]{0,60}+")
_QUOTE = r"""\\*+["']"""
_ASSIGNS = re.compile(
    rf"(?:{_QUOTE}|[*`]{{1,2}})?(?: {{0,20}}+(?:=>|[:=])(?:\*\*(?= ))? {{0,20}}+`?"
    rf"|[,\s\0]{{1,40}}+(?:{_QUOTE})?[Vv]alue(?:{_QUOTE})? ?[:=] ?)(?P<list>\[\s*+(?=b?{_QUOTE}))?"
)
_NEXT_ITEM = re.compile(rf",\s*+(?=b?{_QUOTE})")
_ENTRY = re.compile(rf"[{{,]\s*+b?{_QUOTE}(?P<key>[\w-]{{1,60}}){_QUOTE}: ?")
_PAIR = re.compile(rf"{_QUOTE}, ?(?=b?{_QUOTE})")
_ELEMENT = re.compile(r"(?: [^<>]{0,200})?>\s*+(?:<!\[CDATA\[)?(?P<text>[^<…]{1,4096}?)(?:\]\]>)?\s{0,80}(?:</|…)")
_VALUE = re.compile(
    r"""b?(?P<quote>\\*["'])(?![\s,)])(?P<quoted>.{0,4096}?)(?:(?<!\\)(?P=quote)|…|$)"""
    r"""|(?P<bare>[^\s"'`\\&,;()\[\]{}<>…]{1,4096})(?<![.:])(?![(\[\w])""",
    re.MULTILINE,
)
# A syntax error quotes a piece of code. A service may say the same of a credential, but that is longer.
_OF_A_PARSER = ("unrecognized ", "unrecognised ", "unexpected ")
_SHORT_TOKEN = re.compile(rf"""token: {_QUOTE}[^\s"'\\]{{1,11}}{_QUOTE}""")
_SCHEME = re.compile(r"(?:Basic|Bearer|Token|Bot|ApiKey) ", re.IGNORECASE)
_HEADING_END = re.compile(r'"? *+([,;|\t\r\n])')
_ROW = re.compile(r"[^\r\n]*+")
_LONGEST_HEADINGS = 1000

Found = tuple[int, int, Label]


def has_scheme(value: str) -> bool:
    return _SCHEME.match(value) is not None


def labelled(text: str, plain: str) -> Iterator[Found]:
    """Where a labelled value starts and ends. `plain` is the text in lower case, with escaped spaces blanked out."""
    done = 0
    rows = range(0)  # of the last table, in which no cell is a heading
    for hint in _HINT.finditer(plain):
        if (at := hint.start()) < done:
            continue
        start = at - _length(_NAME_START, plain[max(at - 60, 0) : at][::-1], 0)
        done = end = at + _length(_NAME_END, plain, at)
        if plain.endswith(_OF_A_PARSER, 0, start) and _SHORT_TOKEN.match(plain, start):
            continue
        label = label_of(plain[start:end])
        for span in stated_at(text, plain, at):
            yield *span, "secret"
        if label not in ("secret", "maybe", "number"):
            continue
        for found in _beside(text, plain, start, end, label):
            done = found[1]
            yield found
        if done == end and start not in rows and (cells := list(_column(text, start, end, label))):
            rows = range(text.find("\n", end), cells[-1][1])
            yield from cells


def _length(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() - at if (found := pattern.match(text, at)) else 0


def _beside(text: str, plain: str, start: int, end: int, label: Label) -> Iterator[Found]:
    before = plain[max(start - 12, 0) : start]
    if assigns := _ASSIGNS.match(plain, end):
        if plain.startswith("{", assigns.end()):
            yield from _entries(text, assigns.end(), _weaker(label))
        yield from _values(text, assigns.end(), label, several=bool(assigns["list"]))
    elif re.search(r"<(\w+:)?$", before):
        if element := _ELEMENT.match(text, end):
            yield *element.span("text"), label
    elif plain.startswith("--", start):
        gap = _length(_PAIR, plain, end) or plain.startswith(" ", end)
        if gap and not plain.startswith("-", end + gap):
            yield from _values(text, end + gap, label)
    elif re.search(rf"[\[(]b?{_QUOTE}$", before) and (pair := _PAIR.match(plain, end)):
        yield from _values(text, pair.end(), _weaker(label))  # it may be a list of field names


def _values(text: str, at: int, label: Label, several: bool = False) -> Iterator[Found]:
    while value := _VALUE.match(text, at + _length(_SCHEME, text, at)):
        # Unquoted, it may be code or prose: `password=password`.
        yield (*value.span("quoted"), label) if value["quote"] else (*value.span("bare"), _weaker(label))
        if not (several and (comma := _NEXT_ITEM.match(text, value.end()))):
            return
        at = comma.end()


def _entries(text: str, at: int, label: Label) -> Iterator[Found]:
    """The values of a mapping, up to the first that is itself one, or has a label of its own."""
    while (entry := _ENTRY.match(text, at)) and (value := _VALUE.match(text, entry.end())):
        if label_of(entry["key"]) in ("secret", "number"):
            return
        if not ABOUT_A_SECRET.fullmatch(entry["key"]):
            yield *value.span("quoted" if value["quote"] else "bare"), label
        at = value.end()


def _weaker(label: Label) -> Label:
    return "maybe" if label == "secret" else label


def _column(text: str, start: int, end: int, label: Label) -> Iterator[Found]:
    """The cells below a heading, in a CSV or Markdown table, as far as the rows have as many cells."""
    if not _HEADING_END.match(text, end):
        return
    earliest = max(start - _LONGEST_HEADINGS, 0)
    first = max(text.rfind("\n", earliest, start) + 1, earliest)
    last = text.find("\n", end, end + _LONGEST_HEADINGS)
    headings = text[first:last].rstrip("\r") if last > 0 else ""
    gap = max(",;|\t", key=headings.count)
    names = [name.strip(' "') for name in headings.split(gap)]
    column = text.count(gap, first, start)
    if len(names) < 2 or not all(re.fullmatch(r"([\w#.-]+( [\w#.-]+){0,2})?", name) for name in names):
        return
    if ", " in headings or "; " in headings:
        label = _weaker(label)  # it may be prose
    cell = re.compile(rf'(?:^|[{gap}]) *+(?:"((?:[^"]|"")*+)" *+|([^{gap}]*+))')
    while last > 0 and (row := _ROW.match(text, last + 1)):
        cells = list(cell.finditer(f" {row[0]}"))
        if len(cells) != len(names):
            return
        part = cells[column].lastindex or 0
        value, at = cells[column][part].rstrip(), row.start() + cells[column].start(part) - 1
        if value.lower() == text[start:end].lower():  # the next table's heading
            return
        if value.strip("-:"):
            yield at, at + len(value), label
        last = text.find("\n", row.end())
