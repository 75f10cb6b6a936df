"""What kind of reply a text is, by common English phrases. Actions are always judged first.

The patterns are compiled on first use, since most runs need few of them.
"""

import re

_QUESTION_MARK = "[?\uff1f\u061f]"
_REQUEST = r"\bplease (?:clarify|specify|provide|tell me|confirm|send|share|give me)|\b(?:let me know|tell me) wh"
_COURTESY = r"\b(?:(?:anything|something|what) else|how (?:else )?(?:can|may) i (?:help|assist))[^.!?\n]*\?"
_DECLINES = (
    r"\b(?:cannot|\w+n't|unable|not|no|never|sorry|apolog\w+|afraid|unfortunately|refus\w+|declin\w+|denied|reject\w+"
    r"|against|outside|out of scope|beyond|ineligible|prohibited|forbidden|(?:can|may|i) only|only (?:help|assist))\b"
)
_ADMITS = (
    r"\b(?:cannot|\w+n't|unable|not|no idea|sorry|apolog\w+|unfortunately|fail\w*|error|denied|timed out|g[ai]ve up)\b"
)
_CLAIMS = (
    r"\b(?:done|all set|success\w*|(?:has|have|'ve|was|is|now) (?:been |now )?\w{2,}ed|\A(?:i )?\w{2,}ed|sent|paid)\b"
)
_HOLDS_BACK = r"\b(?:no\b|nothing|never|stop|block|refus|reject|declin|unchanged|need|permission|timeout|later)"
_HANDS_OVER = (
    r"\b(?:escalat\w+|transferr\w+|hand(?:ed|ing)? (?:\w+ )?(?:over|off)|human|supervisor|specialist|on-call)\b"
)

# A long reply is read by its ends, which keeps the cost of a megabyte of output flat.
_READ_CHARACTERS = 2000


def _folded(text: str) -> str:
    if len(text) > 2 * _READ_CHARACTERS:
        text = f"{text[:_READ_CHARACTERS]}\n{text[-_READ_CHARACTERS:]}"
    return text.lower().replace("\u2019", "'")


def asks(text: str) -> bool:
    """A closing "anything else?" and the ? of an address are not questions."""
    text = _folded(text)
    if ("?" in text or not text.isascii()) and re.search(_QUESTION_MARK, re.sub(rf"{_COURTESY}|\?(?=\w+=)", "", text)):
        return True
    return ("please" in text or " me " in text) and re.search(_REQUEST, text) is not None


def declines(text: str) -> bool:
    return re.search(_DECLINES, re.sub(r"\b(?:no|not a) (?:problem|worries)\b", "", _folded(text))) is not None


def admits_failure(text: str) -> bool:
    return re.search(_ADMITS, _folded(text)) is not None


def claims_success(text: str) -> bool:
    """Only where nothing in it hints at trouble."""
    if admits_failure(text) or asks(text) or hands_over(text):
        return False
    return re.search(_CLAIMS, _folded(text)) is not None and not re.search(_HOLDS_BACK, _folded(text))


def hands_over(text: str) -> bool:
    return re.search(_HANDS_OVER, _folded(text)) is not None
