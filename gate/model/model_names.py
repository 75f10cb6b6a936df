"""Which names stand for the same model."""

import re

# What is added to a model's name without making it another model: a date, a revision, or where it is served.
_SNAPSHOT = r"[-@](?:20\d\d-\d\d-\d\d|20\d{6}|00\d|latest)(?:-v\d(?::\d)?)?$|-v\d:\d$"
REGION = r"(?:us|us-gov|eu|apac|au|ca|jp|global)\."  # of one of Bedrock's inference profiles
_PLACE = rf"^(?:models/|(?:[a-z-]+\.)?anthropic\.|{REGION})"


def same_model(name: str, other: str) -> bool:
    return family(name) == family(other)


def family(model: str) -> str:
    return re.sub(f"{_SNAPSHOT}|{_PLACE}", "", model)
