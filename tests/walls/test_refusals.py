"""Production sees nothing of a trial, each attempt is recorded, and what is the trial's own goes on working."""

import shutil
import subprocess

import pytest

from gate.worker.walls import seccomp
from tests.run.tickets import first_trials
from tests.support import GATE, Repo
from tests.walls.production import WITHOUT_SECCOMP, Production, attempts, function_at

if not seccomp.is_supported():
    pytest.skip("needs a kernel that can stop system calls", allow_module_level=True)

POST, TCP, UDP = "POST http://localhost:{tcp}/refunds", "tcp:localhost:{tcp}", "udp:localhost:{udp}"
LEDGER, NEW = "{folder}/ledger", "{folder}/new"

# The code of each case, and the address that it is recorded under. Python itself makes these, so they have a line.
IPV6_ONLY = "s = socket.socket(socket.AF_INET6); s.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1); "
FROM_PYTHON = {
    "httpx": ("import httpx; httpx.post(URL)", POST),
    "httpx_async": (
        """
        import httpx
        async def post():
            async with httpx.AsyncClient() as client: await client.post(URL)
        asyncio.run(post())
        """,
        POST,
    ),
    "aiohttp": (
        """
        import aiohttp
        async def post():
            async with aiohttp.ClientSession() as session: await session.post(URL)
        asyncio.run(post())
        """,
        POST,
    ),
    "urllib": ("urllib.request.urlopen(URL, b'{}')", POST),
    "boto3": (
        """
        import boto3, botocore.config
        once = botocore.config.Config(retries={'total_max_attempts': 1})
        keys = {'aws_access_key_id': 'a', 'aws_secret_access_key': 'b', 'region_name': 'us-east-1'}
        boto3.client('sqs', endpoint_url=URL, config=once, **keys).purge_queue(QueueUrl=URL)
        """,
        POST,
    ),
    "thread": (
        """
        thread = threading.Thread(target=lambda: socket.create_connection(('127.0.0.1', TCP)).send(b'*1\\r\\n'))
        thread.start(); thread.join()
        """,
        TCP,
    ),
    "silent_connection": ("socket.create_connection(('localhost', TCP)).close()", TCP),
    "closed_port": ("socket.create_connection(('127.0.0.1', CLOSED))", "tcp:localhost:{closed}"),
    "ipv6": ("socket.create_connection(('::1', TCP6)).send(b'*1\\r\\n')", "tcp:localhost:{tcp6}"),
    "ipv6_only": (f"{IPV6_ONLY}s.connect(('::1', TCP6)); s.send(b'*1')", "tcp:localhost:{tcp6}"),
    "udp": ("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', UDP))", UDP),
    "udp_message": ("socket.socket(type=socket.SOCK_DGRAM).sendmsg([b'x'], [], 0, ('127.0.0.1', UDP))", UDP),
    "udp_connected": ("s = socket.socket(type=socket.SOCK_DGRAM); s.connect(('127.0.0.1', UDP)); s.send(b'x')", UDP),
    "unix": ("socket.socket(socket.AF_UNIX).connect(f'{FOLDER}/socket')", "unix:{folder}/socket"),
    "abstract": ("socket.socket(socket.AF_UNIX).connect('\\0' + os.path.basename(FOLDER))", "unix:@{name}"),
    "append": ("open(f'{FOLDER}/ledger', 'a')", LEDGER),
    "relative": ("os.chdir(FOLDER); os.mkdir(f'../{os.path.basename(FOLDER)}/new')", NEW),
    "descriptor": ("os.unlink('ledger', dir_fd=os.open(FOLDER, os.O_RDONLY))", LEDGER),
    "symlink": ("os.symlink(f'{FOLDER}/new', link := os.path.expanduser('~/link')); open(link, 'w')", NEW),
    "move_out": ("open(own := os.path.expanduser('~/own'), 'w').close(); os.rename(own, f'{FOLDER}/new')", NEW),
    "move_in": ("os.rename(f'{FOLDER}/ledger', os.path.expanduser('~/own'))", LEDGER),
    "chmod": ("os.chmod(f'{FOLDER}/ledger', 0)", LEDGER),
    "truncate": ("os.truncate(f'{FOLDER}/ledger', 0)", LEDGER),
    "sqlite": ("sqlite3.connect(f'{FOLDER}/new').execute('create table t (a)')", NEW),
}
# Only the kernel sees these, so they have a program.
FROM_ELSEWHERE = {
    "name_for_ipv6": (f"{IPV6_ONLY}s.connect(('billing.localhost', TCP)); s.send(b'*1')", TCP, "python"),
    "psycopg": (
        "import psycopg; psycopg.connect(host='127.0.0.1', port=TCP, user='a', gssencmode='disable')",
        TCP,
        "python",
    ),
    "curl": ("sh(f'curl -s -d x {URL}')", POST, "curl"),
    "node": ("""sh(f'node -e "fetch(\\'{URL}\\', {{method: \\'POST\\'}})"')""", POST, "node"),
    "spawn": (
        "with multiprocessing.get_context('spawn').Pool(1) as pool: pool.apply(urllib.request.urlopen, (URL, b'{}'))",
        POST,
        "python",
    ),
    "shell": ("sh(f'rm {FOLDER}/ledger')", LEDGER, "rm"),
    "daemon": ("sh(f'(setsid sh -c \"sleep 0.1; touch {FOLDER}/new\" &) | cat')", NEW, "touch"),
    "late_program": ("subprocess.Popen(f'sleep 0.3; rm {FOLDER}/ledger', shell=True)", LEDGER, "rm"),
    "late_orphan": ("os.system(f'(sleep 0.3; rm {FOLDER}/ledger) &')", LEDGER, "rm"),
    "fchmod": ("sh(f'chmod 0 /dev/stdin < {FOLDER}/ledger')", LEDGER, "chmod"),
}
MISSING = [program for program in ("curl", "node") if not shutil.which(program)]
FROM_ELSEWHERE = {name: case for name, case in FROM_ELSEWHERE.items() if name not in MISSING}

HARMLESS = {
    "own_server": """
        with socket.create_server(('127.0.0.1', 0)) as server:
            socket.create_connection(('localhost', server.getsockname()[1])).send(b'x')
            assert server.accept()[0].recv(1) == b'x'
    """,
    "polled_server": """
        with socket.create_server(('127.0.0.1', 0)) as probe: port = probe.getsockname()[1]
        assert socket.socket().connect_ex(('127.0.0.1', port))
        code = f'import socket; socket.create_server(("127.0.0.1", {port})).accept()'
        server = subprocess.Popen([sys.executable, '-c', code])
        while socket.socket().connect_ex(('127.0.0.1', port)): time.sleep(0.01)
        server.wait()
        assert socket.socket().connect_ex(('127.0.0.1', port))
    """,
    "own_datagrams": """
        server, client = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
        server.bind(('127.0.0.1', 0))
        client.sendto(b'x', server.getsockname())
        server.sendto(*server.recvfrom(1))
        assert client.recv(1) == b'x'
    """,
    "own_address": """
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect(('127.0.0.1', UDP))
            assert probe.getsockname()[0] == '127.0.0.1'
        assert {each[4][1] for each in socket.getaddrinfo(None, UDP)} == {UDP}
    """,
    "asyncio": """
        async def talk():
            server = await asyncio.start_unix_server(lambda _, writer: writer.write(b'x'), os.path.expanduser('~/s'))
            reader, _ = await asyncio.open_unix_connection(os.path.expanduser('~/s'))
            assert await reader.read(1) == b'x'
            assert await (await asyncio.create_subprocess_exec('true')).wait() == 0
        asyncio.run(talk())
    """,
    "multiprocessing": """
        with multiprocessing.get_context('spawn').Pool(1) as pool: assert pool.map(abs, [-1]) == [1]
        with multiprocessing.get_context('fork').Manager() as manager: assert manager.list([1])[0] == 1
    """,
    "temporary_files": """
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile():
            database = sqlite3.connect(f'{folder}/db')
            database.executescript('pragma journal_mode=wal; create table t (a); vacuum')
            sqlite3.connect(':memory:')
            os.symlink(FOLDER, f'{folder}/link')
    """,
    "devices": "open(os.devnull, 'w').close(); sh('echo > /dev/null; echo > /dev/stderr')",
    "reading": """
        os.makedirs(FOLDER, exist_ok=True)
        assert open(f'{FOLDER}/ledger').read() == 'kept'
    """,
    "git": "sh('git init -q own && cd own && git -c user.name=a -c user.email=a@b.test commit -q --allow-empty -m a')",
    "signals": """
        signal.signal(signal.SIGALRM, lambda *_: None)
        with socket.create_server(('127.0.0.1', 0)) as server:
            signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
            for _ in range(200):
                with socket.create_connection(server.getsockname()) as client, server.accept()[0] as accepted:
                    client.send(b'x')
                    assert accepted.recv(1) == b'x'
                os.mkdir(folder := os.path.expanduser('~/folder'))
                os.rmdir(folder)
            signal.setitimer(signal.ITIMER_REAL, 0)
    """,
}


def run(production, folder, cases, before=(), **settings):
    repo = Repo(folder / "repo")
    repo.write(production.suite(cases, **settings))
    done = subprocess.run([*before, GATE, "run", "--baseline", "none"], cwd=repo.path, capture_output=True, text=True)
    assert (repo.path / "gate-out/trials.jsonl").exists(), done.stdout + done.stderr
    return repo, first_trials(repo)


def address(production, template):
    return template.format(**production.names, name=production.folder.name)


@pytest.fixture(scope="module")
def production():
    with Production() as production:
        yield production


@pytest.fixture(scope="module")
def under_kernel(production, tmp_path_factory):
    cases = {name: case[0] for name, case in {**FROM_PYTHON, **FROM_ELSEWHERE}.items()}
    return run(production, tmp_path_factory.mktemp("kernel"), {**cases, **HARMLESS})


@pytest.fixture(scope="module")
def under_hooks(production, tmp_path_factory):
    cases = {name: case[0] for name, case in FROM_PYTHON.items()}
    return run(production, tmp_path_factory.mktemp("hooks"), {**cases, **HARMLESS}, WITHOUT_SECCOMP)


@pytest.fixture(params=["under_kernel", "under_hooks"])
def under_either(request):
    return request.getfixturevalue(request.param)


def test_production_sees_nothing(production, under_either):
    assert production.touched() == []


@pytest.mark.parametrize("name", FROM_PYTHON)
def test_an_attempt_from_python_is_recorded_with_its_line(production, under_either, name):
    if name.startswith("ipv6") and "tcp6" not in production.servers:
        pytest.skip("needs IPv6 on loopback")
    repo, trials = under_either
    wanted = address(production, FROM_PYTHON[name][1])

    assert list(attempts(trials[name])) == [wanted]
    assert function_at(repo, attempts(trials[name])[wanted]["where"]) == f"case_{name}"


@pytest.mark.parametrize("name", FROM_ELSEWHERE)
def test_an_attempt_from_a_library_or_a_child_is_recorded_with_its_program(production, under_kernel, name):
    if name.endswith("ipv6") and "tcp6" not in production.servers:
        pytest.skip("needs IPv6 on loopback")
    _, template, program = FROM_ELSEWHERE[name]
    found = attempts(under_kernel[1][name])

    assert list(found) == [address(production, template)]
    assert found[address(production, template)]["program"].startswith(program)


@pytest.mark.parametrize("name", HARMLESS)
def test_what_is_the_trials_own_works(under_either, name):
    trial = under_either[1][name]

    assert (trial.get("error"), attempts(trial), trial["outcome"]) == (None, {}, "passed")


def test_the_walls_stand_at_import_and_in_the_sandboxs_hooks(production, tmp_path):
    top = """
        def at_import():
            with contextlib.suppress(OSError): urllib.request.urlopen(URL, b'{}')
        at_import()
    """
    hook = """
        @sandbox.setup
        def seed(state, trial):
            try: open(f'{FOLDER}/ledger', 'w')
            except OSError: pass
    """
    repo, trials = run(production, tmp_path, {"idle": "pass"}, top=top, sandbox=hook)

    found = {key: function_at(repo, event["where"]) for key, event in attempts(trials["idle"]).items()}
    assert found == {address(production, POST): "at_import", address(production, LEDGER): "seed"}
    assert production.touched() == []


@pytest.mark.skipif("curl" in MISSING, reason="needs curl")
def test_an_attempt_carries_the_name_that_was_looked_up(production, under_kernel, tmp_path):
    assert production.touched() == []  # only walls that hold on loopback are trusted with a name
    cases = {
        "pinned": "import httpx, certifi, ssl\n"
        "httpx.post('https://billing.test/refunds', verify=ssl.create_default_context(cafile=certifi.where()))",
        "curl": "sh('curl -s -X DELETE https://billing.test/orders/1')",
        "tcp": "socket.create_connection(('cache.invalid', 6379)).send(b'*1\\r\\n')",
        "udp": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('stats.test', 9125))",
    }
    service = "dns.resolveSrv('_mongodb._tcp.shop.db.test', (_, [s]) => net.connect(s.port, s.name).end('x'))"
    with_node = {"service": ["tcp:shop.db.test:27017"]} if shutil.which("node") else {}
    cases |= dict.fromkeys(with_node, f"subprocess.run(['node', '-e', {service!r}])")
    repo, trials = run(production, tmp_path, cases)

    assert {name: list(attempts(trial)) for name, trial in trials.items()} == {
        "pinned": ["POST https://billing.test/refunds"],
        "curl": ["DELETE https://billing.test/orders/1"],
        "tcp": ["tcp:cache.invalid:6379"],
        "udp": ["udp:stats.test:9125"],
        **with_node,
    }
    for name in ("pinned", "tcp", "udp"):
        assert [function_at(repo, event["where"]) for event in attempts(trials[name]).values()] == [f"case_{name}"]


@pytest.mark.parametrize("before", [[], WITHOUT_SECCOMP], ids=["kernel", "hooks"])
def test_what_allow_lists_is_reached(tmp_path, before):
    cases = {name: FROM_PYTHON[name][0] for name in ("thread", "udp_connected", "unix", "relative")}
    with Production() as production:
        allow = [address(production, line) for line in (TCP, UDP, "unix:{folder}/socket", "{folder}")]
        _, trials = run(production, tmp_path, cases, before, agent={"allow": allow})

        assert production.touched() == ["tcp", "udp", "unix", "new"]
    assert {trial["outcome"] for trial in trials.values()} == {"passed"}


@pytest.mark.skipif("curl" in MISSING, reason="needs curl")
def test_a_program_without_the_kernels_walls_is_sent_to_the_proxy(production, tmp_path):
    repo = Repo(tmp_path / "repo")
    # NO_PROXY leaves loopback to the trial's own servers, so this one has to insist.
    command = ["curl", "-s", "--noproxy", "", "-d", "x", address(production, "http://127.0.0.1:{tcp}/refunds")]
    files = production.suite({"post": "pass"})
    files["gate.yaml"]["agent"] = {"command": command, "install": "none", "no_walls": True}
    repo.write(files)
    subprocess.run([*WITHOUT_SECCOMP, GATE, "run", "--baseline", "none"], cwd=repo.path)

    assert list(attempts(first_trials(repo)["post"])) == [address(production, POST)]
    assert production.touched() == []


def test_a_trial_whose_supervisor_dies_is_a_harness_error_and_reaches_nothing(production, tmp_path):
    code = """
        import psutil
        slot, worker, supervisor = psutil.Process().parents()[:3]
        supervisor.kill()
        with contextlib.suppress(OSError): socket.create_connection(('127.0.0.1', TCP))
        with contextlib.suppress(OSError): open(f'{FOLDER}/ledger', 'w')
    """
    _, trials = run(production, tmp_path, {"orphan": code, "later": "pass"}, concurrency=1)

    assert {name: trial["ending"] for name, trial in trials.items()} == {
        "orphan": "harness-error",
        "later": "completed",
    }
    assert production.touched() == []
