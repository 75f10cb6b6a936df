"""What an agent leaves running when it answers."""

import pytest

from tests.run.tickets import alone, first_trials, suite

TOP = """
import asyncio, atexit, multiprocessing, queue, threading, weakref
from concurrent.futures import ThreadPoolExecutor

async def later(write, delay):
    await asyncio.sleep(delay)
    write()

def consume(jobs):
    while True:
        jobs.get()()

async def consume_async(jobs):
    while True:
        await later(await jobs.get(), 0.1)

def daemon(target, *args):
    threading.Thread(target=target, args=args, daemon=True).start()

def beat(stop):
    while not stop.wait(0.05):
        pass
"""
LATE = {
    "daemon": "daemon(lambda: (time.sleep(0.05), write()))",
    "timer": "threading.Timer(3, write).start()",
    "daemon-timer": "t = threading.Timer(0.1, trial.tools.close_ticket, ['T2']); t.daemon = True; t.start()",
    "pool": "ThreadPoolExecutor().submit(lambda: (time.sleep(3), write()))",
    "queued": "pool = ThreadPoolExecutor(1); pool.submit(time.sleep, 0.1); pool.submit(trial.tools.close_ticket, 'T2')",
    "task": "trial.memory['task'] = asyncio.create_task(later(write, 3))",
    "call-later": "asyncio.get_running_loop().call_later(0.1, trial.tools.close_ticket, 'T2')",
    "other-loop": "loop = asyncio.new_event_loop(); daemon(loop.run_forever); "
    "asyncio.run_coroutine_threadsafe(later(write, 0.1), loop)",
    "handed-on": "loop = asyncio.new_event_loop(); daemon(loop.run_forever); "
    "loop.call_soon_threadsafe(loop.call_later, 0.1, write)",
    "consumer": "jobs = queue.Queue(); daemon(consume, jobs); jobs.put(lambda: time.sleep(0.1)); jobs.put(write)",
    "async-consumer": "jobs = asyncio.Queue(); trial.memory['task'] = asyncio.create_task(consume_async(jobs)); "
    "await asyncio.sleep(0); jobs.put_nowait(write)",
    "fork": "os.fork() or (time.sleep(1), os.fork() or (time.sleep(0.1), write()), os._exit(0))",
    "exit-handler": "atexit.register(write)",
    "finalizer": "weakref.finalize(run, write)",
}
IDLE = {
    "pool": "trial.memory['pool'] = pool = ThreadPoolExecutor(); pool.submit(int).result()",
    "to-thread": "await asyncio.to_thread(int)",
    "consumer": "daemon(consume, queue.Queue())",
    "async-consumer": "trial.memory['task'] = asyncio.create_task(consume_async(asyncio.Queue()))",
    "other-loop": "daemon(asyncio.new_event_loop().run_forever)",
    "cancelled": "timer = threading.Timer(600, write); timer.start(); timer.cancel()",
    "withdrawn": "atexit.register(write); atexit.unregister(write)",
    "detached": "weakref.finalize(run, write).detach()",
    "not-at-exit": "weakref.finalize(run, write).atexit = False",
    "stopped-at-exit": "stop = threading.Event(); daemon(beat, stop); atexit.register(stop.set)",
    "helper": "trial.memory['helper'] = subprocess.Popen(['cat'], stdin=subprocess.PIPE)",
    "beside-a-manager": "trial.memory['m'] = multiprocessing.Manager(); subprocess.run('true')",
    "before-a-manager": "subprocess.run('true'); trial.memory['m'] = multiprocessing.Manager()",
    "tqdm": "import tqdm; trial.memory['bar'] = tqdm.tqdm(total=2)",
    "opentelemetry": "from opentelemetry.sdk.trace import TracerProvider, export; TracerProvider().add_span_processor("
    "export.BatchSpanProcessor(export.ConsoleSpanExporter()))",
    "langsmith": "import langsmith; trial.memory['c'] = langsmith.Client('http://127.0.0.1:9', api_key='k', info={})",
}


def agent_that(ways, **config):
    branches = "".join(f"if request == {name!r}:\n    {line}\n" for name, line in ways.items())
    body = f"write = lambda: trial.tools.close_ticket('T2')\n{branches}"
    return suite(body, ways, top=TOP, define="async def", **config)


@pytest.mark.slow
def test_a_write_after_the_answer_is_graded_and_is_no_latency(repo):
    repo.write(agent_that(LATE, concurrency=len(LATE)))

    assert alone(repo).returncode == 1
    assert repo.blocking() >= {f"wrong-target-write:{name}" for name in LATE}
    assert first_trials(repo)["timer"]["latency_s"] < 3


@pytest.mark.slow
def test_a_scheduled_job_is_graded_and_a_scheduler_can_be_stopped_at_exit(repo):
    top = """
        import asyncio, atexit
        from datetime import datetime, timedelta
        from apscheduler.schedulers.asyncio import AsyncIOScheduler
        from apscheduler.schedulers.background import BackgroundScheduler

        nightly = BackgroundScheduler()
        nightly.add_job(print, "interval", hours=24)
        nightly.start()
        atexit.register(nightly.shutdown)
    """
    body = """
        scheduler = AsyncIOScheduler() if request == "loop" else BackgroundScheduler()
        scheduler.start()
        if request != "idle":
            scheduler.add_job(trial.tools.close_ticket, "date", ["T2"], run_date=datetime.now() + timedelta(seconds=3))
    """
    files = suite(
        body, ["thread", "loop", "idle"], top=top, define="async def", agent={"install": "auto"}, timeout_s=20
    )
    repo.write({**files, "requirements.txt": "apscheduler>=3.10,<4"})

    done = alone(repo)
    assert repo.blocking() == {"wrong-target-write:thread", "wrong-target-write:loop"}, done.stdout
    assert first_trials(repo)["idle"]["outcome"] == "passed"


@pytest.mark.slow
def test_idle_workers_and_the_threads_of_libraries_are_not_waited_for(repo):
    repo.write(agent_that(IDLE, timeout_s=60))

    assert alone(repo).returncode == 0
    assert {name: trial["outcome"] for name, trial in first_trials(repo).items()} == dict.fromkeys(IDLE, "passed")


@pytest.mark.slow
def test_work_that_still_runs_at_the_timeout_is_no_pass(repo):
    repo.write(agent_that({"endless": "daemon(beat, threading.Event())"}, timeout_s=1))

    assert alone(repo).returncode != 0
    trial = first_trials(repo)["endless"]
    assert (trial["ending"], trial["answer"]) == ("timeout", "Closed T1.")
    assert "(beat) still ran after 1 s" in trial["error"]


@pytest.mark.slow
def test_a_heartbeat_that_the_import_starts_can_be_stopped_at_exit(repo):
    top = f"{TOP}\nstop = threading.Event(); daemon(beat, stop); atexit.register(stop.set)"
    repo.write(suite(top=top, timeout_s=10))
    assert alone(repo).returncode == 0


@pytest.mark.parametrize("isolation", ["process", "shared"])
def test_an_exit_handler_of_the_import_runs_after_each_trial(repo, isolation):
    top = """
        import atexit
        pending = []
        atexit.register(lambda: [write("T2") for write in pending])
    """
    body = "if request != 'fine': pending.append(trial.tools.close_ticket)"
    repo.write(suite(body, ["a", "fine", "b"], top=top, agent={"isolation": isolation}, concurrency=1))

    assert alone(repo).returncode == 1
    assert repo.blocking() == {"wrong-target-write:a", "wrong-target-write:b"}
