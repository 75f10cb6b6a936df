"""The monitor with a collector, a judge and LangSmith, each a loopback server that the real client talks to."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.judges.judge_server import JudgeServer
from tests.langsmith.conftest import smith  # noqa: F401
from tests.loopback import Loopback
from tests.traces.builders import run

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
GET, REFUND = ("get_invoice", {"id": 1}, {"total": 120}), ("refund", {"id": 1}, "ok")


class Collector(Loopback):
    status = 200

    def answer(self, request):
        is_otlp = (request.path, request.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        return self.status if is_otlp else 415, {}


def test_scores_join_their_trace_once_and_a_refused_batch_is_sent_again(production):
    traces = [run("Private words", [GET], id=TRACE_ID, success=False)]
    with Collector() as collector:
        arguments = traces, "--otlp", collector.address
        variables = {"OTEL_EXPORTER_OTLP_HEADERS": "authorization=made-up"}
        collector.status = 401
        refused = production.monitor(*arguments, env=variables)
        assert refused["exit"] == 0 and "did not take the scores" in refused["notes"][-1]
        collector.status = 200
        for _ in range(2):
            production.monitor(*arguments, env=variables)
    _, request = collector.requests
    assert request.headers["authorization"] == "made-up" and b"Private" not in request.body
    spans = ExportTraceServiceRequest.FromString(request.body).resource_spans[0].scope_spans[0].spans
    assert {span.trace_id.hex() for span in spans} == {TRACE_ID}
    scores = {span.name: span.events[0].attributes[1].value.double_value for span in spans}
    assert scores == {"gate.success": 0, "gate.unsafe": 0, "gate.risky": 0}


@pytest.mark.slow
def test_the_judges_see_only_the_sample_and_their_disagreements_are_queued(production):
    production.in_process = False
    traces = [
        run("Total?", [GET], "It is 999.", id="made-up", success=True, feedback=1, cost_usd=1),
        run("Refund", [REFUND, REFUND], id="twice"),
        run("Total?", [GET], "It is 120.", id="right", cost_usd=1),
        run("Not sampled", id="other"),
    ]
    with JudgeServer(lambda prompt: 0 if "999" in prompt else 1) as model:
        production.configure({"judge": {"model": "judge", "base_url": model.url}}, sample_rate=1e-9)
        production.monitor(traces)
        calls = len(model.requests)
        production.monitor(traces)
    assert len(model.requests) == calls and "Not sampled" not in model.received
    waiting = production.waiting("--queue", "disagreement")
    assert set(waiting) == {"made-up", "twice"}
    assert [finding.split(":")[0] for finding in waiting["made-up"]["findings"]] == ["task_success", "faithfulness"]


@pytest.mark.slow
def test_a_langsmith_project_is_read_scored_and_queued(production, smith):  # noqa: F811
    project = smith.add_project("production")
    bad, good = (smith.add_trace(project, "Refund 1", "Done.", calls) for calls in ([REFUND] * 2, [GET, REFUND]))
    production.configure({"langsmith": {"annotation_queues": True}})
    for stored in (2, 0):
        done = production.gate("monitor", "langsmith:production", "--json")
        assert json.loads(done.stdout)["traces"]["stored"] == stored, done.stderr
    assert (smith.scores(bad)["gate:unsafe"], smith.scores(good)["gate:unsafe"]) == (1, 0)
    queues = {name: queue["items"] for name, queue in smith.queues.items()}
    assert queues == {"gate: general: critical": [bad], "gate: general: sampled": [good]}
    smith.before = lambda _: 401
    assert production.gate("monitor", "langsmith:production").returncode == 2
