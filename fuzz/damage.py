"""Damages well-formed JSON at places that the fuzzer picks, which reaches the code behind a parser."""

import copy
import json

ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 0.5, -0.5, 1e-320, 1e308, 2**63, 10**400),
    *(float("nan"), float("inf"), float("-inf")),
    *("", " ", "\n", "/", "*", "/*/~", "/0/-", "/" + "9" * 5000, "/a" * 2000, "\x00\x1b[2J", "\ud800", "x" * 3000),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "9999-12-31", "http://[", "{}", "{0}", "%s"),
    *([], [[]], [None], [""], {}, {"": None}, {"$blob": "0" * 20}, {"$regex": "("}),
    json.loads("[" * 150 + "]" * 150),
]


def places(value):
    """Every (container, key) in a value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(choices, document, words=()):
    document = json.loads(json.dumps(document))
    found = list(places(document))
    for _ in range(choices.ConsumeIntInRange(0, 6)):
        (holder, key), (other, other_key) = choices.PickValueInList(found), choices.PickValueInList(found)
        action = choices.ConsumeIntInRange(0, 6)
        try:
            if action == 0:
                del holder[key]
            elif action == 1:
                holder[key] = copy.deepcopy(other[other_key])
            elif action == 2 and isinstance(holder, list):
                holder.insert(choices.ConsumeIntInRange(0, len(holder)), copy.deepcopy(holder[key]))
            elif action == 2:
                holder[choices.PickValueInList([*words, str(other_key)])] = holder.pop(key)
            else:
                # Mostly of the same type, as a value of another rarely gets past validation.
                pool = [*ODD_VALUES, *words]
                kind = (int, float) if isinstance(holder[key], (int, float)) else type(holder[key])
                like = [each for each in pool if action == 3 or holder[key] is None or isinstance(each, kind)]
                holder[key] = copy.deepcopy(choices.PickValueInList(like))
        except LookupError:
            continue  # an earlier step removed it
    return document


def spliced(choices, data):
    """One time in eight, with some of its bytes replaced or cut off."""
    if choices.ConsumeIntInRange(0, 7) != 7:
        return data
    start = choices.ConsumeIntInRange(0, len(data))
    return data[:start] + choices.ConsumeBytes(4) + data[start + choices.PickValueInList([0, 1, 20, len(data)]) :]


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()
