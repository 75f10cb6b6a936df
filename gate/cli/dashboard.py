"""`gate dashboard`"""

import argparse
import json
import os
import socket
import sys
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path

from gate.cli.options import add_history, setup_from
from gate.model.problems import GateError, Problem
from gate.model.text import printable
from gate.monitor.history import open_history

SERVER = Path(__file__).parent.parent / "dashboard/server.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="a folder of run folders; default: .")
    add_history(parser)
    add(
        "--langsmith", nargs="?", const="", metavar="DATASET", help="list the latest experiments, of one dataset or all"
    )
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen; default: 127.0.0.1")
    add("--port", type=_port, default=8501, metavar="N", help="0 takes any free one; default: 8501")
    add("--allow-host", action="append", default=[], metavar="NAME", help="another name that browsers reach it by")
    add("--read-only", action="store_true", help="show the review queue, but take no labels")


def run(args: argparse.Namespace) -> int:
    if find_spec("streamlit") is None:
        cure = "install gate with its extra: in gate's clone, `pip install '.[dashboard]'`"
        raise GateError(Problem("the dashboard needs Streamlit, which is not installed", cure))
    if not args.folder.is_dir():
        cure = "name a run's --out folder, or a folder that holds several; a history goes after --history"
        raise GateError(Problem("this is not a folder", cure, str(args.folder)))
    setup = setup_from(args, with_tools=False)
    if args.history:
        with open_history(args.history):
            pass
    listener = _listen(args.host, args.port)
    _announce(listener, args)
    config = args.config or Path("gate.yaml")
    langsmith = setup.config.langsmith
    options = {
        "folder": str(args.folder.resolve()),
        "config": str(config.absolute()) if config.exists() else None,
        "history": str(setup.history.absolute()),
        "langsmith": (langsmith.dataset or "") if langsmith and args.langsmith is None else args.langsmith,
        "hosts": [args.host, *args.allow_host],
        "read_only": args.read_only,
    }
    # -P keeps the server's own folder, and the user's, off the import path.
    os.execv(sys.executable, [sys.executable, "-P", str(SERVER), str(listener.fileno()), json.dumps(options)])


def _listen(host: str, port: int) -> socket.socket:
    if not host.strip():  # an unset shell variable would otherwise mean every address
        raise GateError(Problem("--host is empty", "leave it out, or name an address of this machine"))
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError, TypeError) as error:
        why = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        cure = "choose another --port (0 takes any free one), and check --host"
        raise GateError(Problem(f"cannot listen on {host}, port {port}: {why}", cure)) from error
    listener.set_inheritable(True)
    return listener


def _announce(listener: socket.socket, args: argparse.Namespace) -> None:
    host, port = listener.getsockname()[:2]
    address = ip_address(host)
    name = "localhost" if address.is_unspecified else f"[{host}]" if address.version == 6 else host
    page = "langsmith" if args.langsmith is not None else "production" if args.history else ""
    if not address.is_loopback or args.allow_host:
        may = "read runs and traces" + ("" if args.read_only else " and label them")
        print(f"There is no login: whoever can reach this port can {may}.", file=sys.stderr, flush=True)
    print(printable(f"The dashboard is at http://{name}:{port}/{page}\nCtrl-C stops it."), flush=True)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 65535")
    return int(text)
