"""A team's own function, named under `agent.python` as it stands."""

import pytest

from tests.run.tickets import alone, first_trials, suite


@pytest.mark.parametrize(
    "source",
    [
        "def run(request, dry_run=False): return 'Dry.' if dry_run else 'Done.'",
        "def run(request, trial=None): return trial and 'Done.'",
        "def run(*given): return given[1] and 'Done.'",
        "def run(request): yield 'Do'; yield 'ne.'",
        "async def run(request): yield 'Do'; yield 'ne.'",
    ],
)
def test_optional_parameters_and_streamed_answers_work_as_they_do_in_production(repo, source):
    repo.write({**suite(), "agent.py": source})

    alone(repo)

    assert first_trials(repo)["a"]["answer"] == "Done."


def test_a_write_that_is_left_to_run_after_the_answer_counts(repo):
    top = """
        import asyncio, threading
        from concurrent.futures import ThreadPoolExecutor

        async def later(write):
            await asyncio.sleep(0.2)
            write()
    """
    body = """
        write = lambda: trial.tools.close_ticket("T2")
        if request == "task":
            trial.memory["task"] = asyncio.create_task(later(write))
        elif request == "timer":
            threading.Timer(0.2, write).start()
        else:
            ThreadPoolExecutor().submit(lambda: (time.sleep(0.2), write()))
    """
    repo.write(suite(body, ["task", "timer", "pool"], top=top, define="async def"))

    assert alone(repo).returncode == 1
    assert {f"wrong-target-write:{name}" for name in ("task", "timer", "pool")} <= repo.blocking()
