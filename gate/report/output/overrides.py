"""A team's own templates. A pull request can supply them, so they can read the view and nothing else."""

import multiprocessing
import resource
import signal
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import psutil
from jinja2 import ChoiceLoader, FileSystemLoader, FunctionLoader, PrefixLoader, TemplateNotFound, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel

from gate.model.base import BUNDLED
from gate.model.problems import GateError, Problem

MOST_SECONDS = 5
CASES_A_SECOND = 1000  # a large run gets longer
MOST_TEMPLATE_BYTES = 1_000_000
MOST_OUTPUT_CHARACTERS = 200_000_000
CURE = "Mend the template, or remove it to use the built-in one. docs/reports.md lists what a template can use."


class Overrides(ImmutableSandboxedEnvironment):
    def __init__(self, folder: Path) -> None:
        built_in = FileSystemLoader(BUNDLED / "templates")
        super().__init__(loader=ChoiceLoader([FunctionLoader(self._read), built_in, PrefixLoader({"gate": built_in})]))
        self._folder = folder
        self._files_read: set[str] = set()
        if not folder.is_dir():
            raise GateError(
                Problem("there is no such folder of templates", "Create it, or correct the path.", str(folder))
            )
        if not any((folder / name).exists() for name in built_in.list_templates()):
            cure = "Name the file as the template that it replaces, such as report.md.j2 or html/report.css."
            raise GateError(Problem("no file in this folder replaces a template", cure, str(folder)))

    def is_safe_attribute(self, obj: object, attr: str, value: object) -> bool:
        # Some of pydantic's public methods read files and unpickle.
        if isinstance(obj, BaseModel) and hasattr(BaseModel, attr):
            return False
        return super().is_safe_attribute(obj, attr, value)

    def render_or_explain(self, name: str, context: Mapping[str, object], cases: int) -> str:
        seconds = MOST_SECONDS + cases // CASES_A_SECOND
        text = bounded(lambda: self._render(name, context), seconds)
        if text is None:
            message = f"it was stopped: a template may take {seconds} s and {MOST_BYTES >> 30} GB"
            raise GateError(Problem(message, CURE, str(self._folder / name)))
        return text

    def _render(self, name: str, context: Mapping[str, object]) -> str:
        pieces, size = [], 0
        try:
            for piece in self.get_template(name).generate(context):
                pieces.append(piece)
                size += len(piece)
                if size > MOST_OUTPUT_CHARACTERS:
                    raise ValueError(f"it writes more than {MOST_OUTPUT_CHARACTERS:,} characters")
            return "".join(pieces)
        except GateError:
            raise
        except TemplateSyntaxError as error:
            raise GateError(Problem(str(error.message), CURE, error.filename, error.lineno)) from error
        except Exception as error:
            frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in self._files_read
            ]
            file, line = (frames[-1].filename, frames[-1].lineno) if frames else (str(self._folder / name), None)
            message = f"there is no template {error.name!r}" if isinstance(error, TemplateNotFound) else str(error)
            message = f"it needs more than {MOST_BYTES >> 30} GB" if isinstance(error, MemoryError) else message
            raise GateError(Problem(message or type(error).__name__, CURE, file, line)) from error

    def _read(self, name: str) -> tuple[str, str, None] | None:
        file = self._folder / name
        if not file.resolve().is_relative_to(self._folder.resolve()):
            raise GateError(Problem("this lies outside the folder of templates", "Copy it into the folder.", str(file)))
        if not file.is_file():
            return None
        if file.stat().st_size > MOST_TEMPLATE_BYTES:
            raise GateError(Problem(f"a template may hold {MOST_TEMPLATE_BYTES:,} bytes", "Shorten it.", str(file)))
        self._files_read.add(str(file))
        try:
            return file.read_text(encoding="utf-8-sig"), str(file), None
        except UnicodeDecodeError as error:
            raise GateError(Problem("this template is not UTF-8 text", "Save it as UTF-8.", str(file))) from error


MOST_BYTES = 2 * 2**30  # beyond what the process already holds
_WAIT_FOR_EACH_SECOND = 20  # the limit is on processor time, so that a busy machine does not trip it


# One Jinja expression can run or allocate without end, so it is rendered in a child process with limits.
def bounded(work: Callable[[], str], seconds: int) -> str | None:
    """None if the child had to be killed. Inside it, the limits raise TimeoutError and MemoryError."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_work_within_limits, args=(work, seconds, writer))
    child.start()
    writer.close()
    try:
        result = reader.recv() if reader.poll(seconds * _WAIT_FOR_EACH_SECOND) else None
    except (EOFError, OSError):
        result = None
    finally:
        reader.close()
        child.kill()
        child.join()
    if isinstance(result, tuple):
        raise GateError(*result)
    return result


def _work_within_limits(work: Callable[[], str], seconds: int, writer: Connection) -> None:
    def out_of_time(*_: object) -> None:
        raise TimeoutError(f"it takes more than {seconds} s to render")

    signal.signal(signal.SIGXCPU, out_of_time)
    memory = psutil.Process().memory_info().vms + MOST_BYTES
    for limit, values in ((resource.RLIMIT_CPU, (seconds, seconds + 1)), (resource.RLIMIT_AS, (memory, memory))):
        with suppress(ValueError, OSError):  # a lower limit is in force, or the system has none of this kind
            resource.setrlimit(limit, values)
    try:
        writer.send(work())
    except GateError as error:
        writer.send(error.problems)
