"""A run's full report. It is rendered afresh, since a stored report.html may be a pull request's own work."""

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from gate.dashboard.runs import RunIndex
from gate.model.problems import GateError
from gate.model.text import visible
from gate.report.links import web_url
from gate.report.output.render import render
from gate.report.view import build_view
from gate.store.folder import RunFolder


def report_page(index: RunIndex, request: Request) -> Response:
    run = next((run for run in index.scan().runs if run.key == request.path_params["key"]), None)
    if run is None:
        return PlainTextResponse("This run is no longer in the folder, or cannot be read.", 404)
    folder = RunFolder(run.path)
    try:
        report = folder.report_to_show()
    except GateError as error:
        return PlainTextResponse(visible(str(error)), 404)
    if not web_url(report.links.get("source")):
        report.links.pop("source", None)  # a path on disk leads nowhere from here
    try:
        view = build_view(report, folder.load)
    except (GateError, OSError) as error:
        report.notes.insert(0, f"The paths are left out, as the trials cannot be read: {error}")
        view = build_view(report)
    return HTMLResponse(render("report.html.j2", view).encode(errors="replace"))
