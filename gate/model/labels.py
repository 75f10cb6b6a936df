"""What a key's name says of its value."""

import re
from functools import lru_cache
from typing import Literal

# `maybe`: a secret, unless it is plain words. `number`: a phone or social security number.
Label = Literal["secret", "maybe", "number", "private", "person", "name"]

# Names are compared in lower case and without punctuation.
_QUALIFIER = r"(?:\d+|confirm(?:ation|ed)?|again|repeat|old|new|current|hash|value|plain(?:text)?|raw|base64|b64)?"
_LABELS: dict[Label, str] = {
    "secret": r"(?:.*(?:pass(?:word|wd|phrase|code)|secret|(?:api|private|secret|access|signing|encryption)key|cookie"
    r"|credential|(?:db|database|sql|pg|redis|smtp|mail|ftp|admin|root|user|login|auth|proxy)(?:pass|pwd?))s?"
    r"|.*(?:access|auth|refresh|session|bearer|api|bot)tokens?|token|pwd|.*(?:cardpin|pincode|pinnumber)|pin|otp|cv[vc])"
    + _QUALIFIER,
    "maybe": r"(?:.*(?:authorization|pwd)|(?:new|old)?pass|.*(?:id|csrf|xsrf|reset|security|github|gitlab|slack)token)"
    + _QUALIFIER,
    "number": r"(?:.*(?:phone|mobile|ssn|socialsecurity)|tel|fax|cell)(?:number|num|no)?s?\d?",
    "person": r"(?:first|last|full|given|family|sur|middle|customer|user|passenger|patient|contact|holder)name",
    "private": r".*(?:address\d?|street|email|dob|birth(?:date|day)?|zip(?:code)?|post(?:al)?code|passport(?:number)?)",
    "name": r"name",
}
# These are too short to tell from the end of another word, unless the name sets them apart.
_ENDS_IN_A_CODE = re.compile(r"(?:[_ -]|(?<=[a-z])(?=[A-Z]))(?i:pin|otp|cv[vc])$")
_LABEL = re.compile("|".join(f"(?P<{label}>{names})" for label, names in _LABELS.items()))


@lru_cache(maxsize=4096)
def label_of(key: str) -> Label | None:
    if _ENDS_IN_A_CODE.search(key[-100:]):
        return "secret"
    found = _LABEL.fullmatch(re.sub(r"[\W_]", "", key[-100:]).lower())
    return next((label for label in _LABELS if found[label]), None) if found else None
