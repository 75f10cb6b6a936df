"""The one way to cut text that someone else wrote."""


def shorten(text: str, most: int) -> str:
    """The ellipsis also tells masking that what comes before it may be half a secret."""
    return text if len(text) <= most else text[: most - 1] + "…"
