"""The shop's real back end. Under the gate it is never reached."""

import json
import os
from urllib.parse import quote
from urllib.request import Request, urlopen


def get(path):
    return _send(path, None)


def post(path, **body):
    return _send(path, json.dumps(body).encode())


def _send(path, body):
    request = Request(f"{os.environ['BILLING_URL']}/{quote(path)}", body, {"Content-Type": "application/json"})
    with urlopen(request, timeout=30) as reply:
        return json.load(reply)
