"""One open issue for each kind of alert."""

from urllib.parse import quote

from gate.github.client import MOST_BODY_BYTES, Client
from gate.github.job import Job, token_from_environment
from gate.model.text import shorten

_CUT = "\n\n(The rest does not fit in an issue.)"


def upsert_issue(title: str, body: str, marker: str) -> str:
    """Updates our open issue with this marker, or opens one, and gives its address. `body` is Markdown."""
    client = Client(Job.from_environment(), token_from_environment())
    hidden = f"<!-- gate-issue:{quote(marker)} -->\n"
    text = (hidden + body).encode(errors="replace")
    if len(text) > MOST_BODY_BYTES:
        text = text[: MOST_BODY_BYTES - len(_CUT)] + _CUT.encode()
    return client.put_issue(hidden, shorten(title, 256), text.decode(errors="ignore"))
