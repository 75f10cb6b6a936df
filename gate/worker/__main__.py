"""Starts a worker on any interpreter. It loads `gate` from this folder, so gate's libraries stay out of sight."""

import importlib.util
import os
import sys

if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(here)]
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("gate runs agents on Python 3.10 or later; this is " + sys.version.split()[0])
    spec = importlib.util.spec_from_file_location("gate", os.path.join(os.path.dirname(here), "__init__.py"))
    assert spec and spec.loader
    sys.modules["gate"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["gate"])

    from gate.worker.server import serve

    serve(*map(int, sys.argv[1:]))
