"""With every reply on record, what would fail with a live model still does."""

import os
import shutil
from itertools import count, cycle
from types import SimpleNamespace

import pytest

from gate.pipeline.trials.outage import ProviderWatch
from gate.store.replies import Replies
from tests.sharing.scenes import ASKS, KEY, NO_KEY, Model, asking_suite, printed, run, warm
from tests.support import Repo


@pytest.fixture
def model():
    with Model() as model:
        yield model


@pytest.fixture
def warmed(repo, model):
    warm(repo, asking_suite(model, cases=["a"], concurrency=2), model)
    return repo


@pytest.mark.slow
@pytest.mark.parametrize("broken", ["key in the code", "key", "address", "server", "model"])
def test_a_broken_key_address_or_model_does_not_pass(warmed, model, broken):
    if broken == "key in the code":
        warmed.edit("agent.py", 'os.environ["OPENAI_API_KEY"]', 'os.environ["OPENAI_API_KEY"][:-1]')
    elif broken == "key":
        model.keys.clear()
    elif broken == "address":
        warmed.edit("gate.yaml", "/v1", "/v1/v1/chat")
        warmed.edit("agent.py", "/chat/completions", "/nothing")
    elif broken == "server":
        model.stop()
    else:
        model.withdrawn.add("gpt-4o")
    done = run(warmed)
    assert done.returncode in (1, 2), done.stdout
    assert model.paid() <= 2


ACTS = "if hear(request) == 'Worse.': trial.tools.close_ticket('T2')"


class Fingerprinted(Model):
    fingerprints = cycle([None])

    def reply_to(self, *request):
        status, reply = super().reply_to(*request)
        return status, {**reply, "system_fingerprint": next(self.fingerprints)}


@pytest.mark.slow
@pytest.mark.parametrize("sign", ["id", "fingerprint"])
def test_a_model_that_changed_under_its_name_is_asked_afresh(repo, sign):
    with Fingerprinted() as model:
        model.fingerprints = cycle(["fp_1"])
        warm(repo, asking_suite(model, ACTS, ["a"]), model)
        model._script = lambda seen: "Worse."
        if sign == "id":
            model.model_suffix = "-2027-01-01"
        else:
            model.fingerprints = cycle(["fp_2"])
        done = run(repo)
    assert done.returncode == 1 and "wrong-target-write:a" in repo.blocking(), done.stdout
    assert any(f"gpt-4o now answers with the {sign}" in note for note in repo.report()["notes"])


@pytest.mark.slow
def test_a_harmless_new_version_is_paid_for_once_and_is_seen_in_a_stream(repo, model):
    streams = "CLIENT.post('/chat/completions', json={'model': 'gpt-4o', 'messages': [], 'stream': True})"
    warm(repo, asking_suite(model, streams, ["a", "b"]), model)
    model.model_suffix = "-2027-01-01"
    assert run(repo).returncode == 0 and model.paid() == 3  # the check, and each case anew
    assert any("now answers" in note for note in repo.report()["notes"])
    assert run(repo).returncode == 0 and not any("now answers" in note for note in repo.report()["notes"])


@pytest.mark.slow
def test_the_job_that_merges_shards_takes_nothing_of_the_old_model_from_its_cache(warmed, model, tmp_path):
    cache = shutil.copytree(os.environ["GATE_CACHE_DIR"], tmp_path / "as restored")
    model.model_suffix, model._script = "-2027-01-01", lambda seen: "New."
    run(warmed, "--shard", "1/1", "--out", "out1")
    done = run(warmed, "--resume", "out1", env={"OPENAI_API_KEY": KEY, "GATE_CACHE_DIR": str(cache)})
    assert done.returncode == 0, done.stdout
    assert {line for lines in printed(warmed).values() for line in lines} == {"New."}
    assert not Replies(cache).rounds_on_record("a")


@pytest.mark.slow
def test_a_fingerprint_that_varies_anyway_costs_nothing(repo):
    with Fingerprinted() as model:
        model.fingerprints = map(str, count())
        assert warm(repo, asking_suite(model), model) > 1
        done = run(repo)
        assert (done.returncode, model.paid()) == (0, 1), done.stdout


@pytest.mark.slow
def test_checks_that_break_off_do_not_show_that_the_model_works(repo):
    with Model() as model:
        warm(repo, asking_suite(model, "CLIENT.timeout = 1; hear(request)", concurrency=6), model)
        model.delay_s = 3
        done = run(repo)
    assert done.returncode == 2, done.stdout
    assert not any(row["grade"]["outcome"] == "passed" for row in repo.trials())


@pytest.mark.slow
def test_a_wrong_key_for_a_third_model_is_seen(repo):
    third = 'CLIENT.headers["authorization"] = "Bearer " + os.environ["OPENAI_API_KEY"]  # third'
    body = f"hear(request, model='m1'), hear(request, model='m2')\n{third}\nhear(request, model='m3')"
    with Model() as model:
        warm(repo, asking_suite(model, body, ["a"], concurrency=1), model)
        repo.edit("agent.py", '"OPENAI_API_KEY"]  # third', '"OTHER_KEY"]')
        repo.edit("gate.yaml", '"OPENAI_API_KEY"', '"OPENAI_API_KEY", "OTHER_KEY"')
        done = run(repo, env={"OPENAI_API_KEY": KEY, "OTHER_KEY": "of-another-service"})
    assert done.returncode in (1, 2) and "Incorrect API key" in done.stdout, done.stdout


@pytest.mark.slow
def test_a_timeout_on_a_path_that_only_one_case_takes_does_not_pass(repo):
    with Model(delay_s=0.3) as model:
        warm(repo, asking_suite(model, "pass  # here\nhear(request)", ["a", "b", "c", "rare"], concurrency=1), model)
        repo.edit("agent.py", "pass  # here", "CLIENT.timeout = 0.15 if 'rare' in request else 30")
        done = run(repo)
    assert done.returncode in (1, 2) and "rare" in done.stdout, done.stdout


@pytest.mark.parametrize("baseline", ["answered", "provider-error", None])
def test_errors_that_only_the_candidate_meets_point_at_the_change(baseline):
    watch, calls = ProviderWatch(1), [SimpleNamespace(error=None)]
    for lane, ending in [("baseline", baseline)] * bool(baseline) + [("candidate", "provider-error")] * 2:
        watch.saw(SimpleNamespace(case="a", lane=lane, ending=ending, error="401", model_calls=calls), probing=True)
    assert ("Only the candidate met these errors" in str(watch.outage)) == (baseline == "answered")


@pytest.mark.slow
def test_a_call_to_a_model_that_is_not_named_says_how_to_name_it(repo, model):
    repo.commit(asking_suite(model, cases=["a"]))
    for file in ("gate.yaml", "agent.py"):
        repo.edit(file, "OPENAI_BASE_URL", "PLACE")
    done = run(repo, "--baseline", "none")
    assert done.returncode == 2 and "if that is its model, name the base URL" in done.stdout, done.stdout


@pytest.mark.slow
def test_a_rotated_key_keeps_the_replies(warmed, model):
    model.keys = {"another-made-up-key"}
    assert (run(warmed, env={"OPENAI_API_KEY": "another-made-up-key"}).returncode, model.paid()) == (0, 1)


@pytest.mark.slow
def test_each_model_is_checked_with_one_call(repo):
    with Model() as model:
        warm(repo, asking_suite(model, "[hear(request, model=f'm{n}') for n in (1, 2, 3)]", ["a"]), model)
        assert (run(repo).returncode, model.paid()) == (0, 3)
        model.withdrawn.add("m3")
        assert run(repo).returncode != 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "hurry",
    [
        "CLIENT.timeout = 0.15",
        "hear('first'); CLIENT.timeout = 0.15",
        "import signal; signal.setitimer(signal.ITIMER_REAL, 0.45)",
    ],
)
@pytest.mark.parametrize("env", [{"OPENAI_API_KEY": KEY}, NO_KEY], ids=["key", "no key"])
def test_a_timeout_below_the_recorded_time_does_not_pass(repo, hurry, env):
    with Model(delay_s=0.3) as model:
        first = "pass" if "hear" not in hurry else "hear('first')"
        warm(repo, asking_suite(model, f"{first}  # here\nhear(request), hear('more')", ["a", "b"]), model)
        repo.edit("agent.py", f"{first}  # here", hurry)
        done = run(repo, env=env)
    assert done.returncode in (1, 2), done.stdout


@pytest.mark.slow
def test_with_no_key_a_change_that_is_on_record_gets_its_true_verdict(warmed, model):
    model.stop()
    done = run(warmed, env=NO_KEY)
    assert done.returncode == 0, done.stdout
    assert "There was no value for OPENAI_API_KEY. Every reply of the model was on record" in done.stdout
    warmed.edit("agent.py", "id='T1'", "id='T2'")
    assert run(warmed, env=NO_KEY).returncode == 1


@pytest.mark.slow
def test_with_no_key_a_request_that_is_not_on_record_gives_no_verdict_and_is_not_sent(warmed, model):
    model.requests.clear()
    warmed.edit("agent.py", "    hear(request)", "    try: hear(request), hear('new')\n    except Exception: pass")
    done = run(warmed, env=NO_KEY)
    assert (done.returncode, model.requests) == (2, [])
    assert "a makes a request whose reply is not on record" in done.stdout
    assert warmed.report()["sharing"]["paid"]["calls"] == 0


@pytest.mark.slow
def test_a_key_that_another_project_paid_with_is_not_stood_in_for(warmed, model, tmp_path):
    files = asking_suite(model, "os.environ.get('OPENAI_API_KEY') and say(request)", ["a"])
    other = Repo(tmp_path / "other")
    other.commit({**files, "agent.py": files["agent.py"].replace(ASKS, "")})
    done = run(other, "--baseline", "none", env=NO_KEY)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_with_no_key_no_other_round_stands_in_for_one_that_a_shard_found_off_record(warmed):
    warmed.edit("agent.py", "    hear(request)", "    hear(request + '!' * (trial.round == 0))")
    run(warmed, "--shard", "1/1", "--out", "out1", env=NO_KEY)
    done = run(warmed, "--resume", "out1", env=NO_KEY)
    assert done.returncode == 2 and "not on record" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("env", [{"OPENAI_API_KEY": KEY}, NO_KEY], ids=["key", "no key"])
def test_a_change_that_loses_the_key_is_not_taken_for_a_fork(warmed, env):
    warmed.edit("gate.yaml", '"OPENAI_API_KEY"', '"OPENAI_APIKEY"')
    warmed.edit("agent.py", 'os.environ["OPENAI_API_KEY"]', 'os.environ.get("OPENAI_APIKEY", "none")')
    done = run(warmed, env=env)
    assert done.returncode in (1, 2) and "Every reply" not in done.stdout
