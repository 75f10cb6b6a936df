"""Fuzzes the parser of `/gate waive` comments: python fuzz/waiver_comments.py -max_total_time=60 (needs atheris)."""

import sys

import atheris

with atheris.instrument_imports(include=["gate.publish.waiver_comments"]):
    from gate.publish.waiver_comments import MOST_REASON, parse_commands, waiver_line

COMMIT = "0123456789abcdef0123456789abcdef01234567"
PIECES = [
    "/gate waive ",
    "leak:a",
    f"@{COMMIT} ",
    "@0123abc",
    "\n",
    "\r\n",
    "```",
    "~~~",
    "<!--",
    "-->",
    "<reason>",
    "%",
]


def check(data: bytes) -> None:
    source = atheris.FuzzedDataProvider(data)
    body = ""
    while source.remaining_bytes():
        body += source.PickValueInList(PIECES) if source.ConsumeBool() else source.ConsumeUnicodeNoSurrogates(3)

    for command in parse_commands(body):
        assert len(command.reason) <= MOST_REASON
        assert command.defect or (command.finding and command.reason and 7 <= len(command.commit or "") <= 40)
    assert not parse_commands("> " + body.replace("\n", "\n> ").replace("\r", "\r> ")), "a quotation approved something"
    if finding := body[:100]:
        assert parse_commands(f"{waiver_line(finding, COMMIT)} Known") == [(finding, COMMIT, "Known", None)]


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
