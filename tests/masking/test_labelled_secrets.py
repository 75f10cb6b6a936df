"""A value is masked however it is labelled, and what only looks private stays readable."""

import base64
import json
import re

import pytest

from tests.run.tickets import alone, suite

S = "Zq7kXw7pLm"
LABELLED = [
    {"api_keys": ["other", S]},
    {"api_keys": {"stripe": S}},
    {"password_confirmation": S},
    {"password2": S},
    {"db_pass": S},
    {"card_pin": S},
    {"doorPinCode": S},
    {"password": {"old": S}},
    [{"name": "DB_PASSWORD", "value": S}],
    [["Authorization", f"Token {S}"]],
    ["mysql", "--password", S],
    f"{{b'authorization': b'Basic {S}='}}",
    f"<password>{S}</password>",
    f"mysql --password {S}",
    f"**Password:** {S}",
    f"- name: DB_PASSWORD\n  value: {S}",
    f"https://files.example.com/f?sv=2020&sig={S}%3D",
    f'user,password,note\nann,x,"a, b"\nbob,{S},',
    f"| user | password |\n|---|---|\n| bob | {S} |",
]
PERSONAL = {
    "536901234": {"ssn": "536901234"},
    "4155552671": {"phone": "4155552671"},
    "4155552672": {"mobile": 4155552672},
    "7946 0959": "call 020 7946 0959",
    "corp-mail": "https://example.com/?e=jane%40corp-mail.com",
    "0532 0130": "pay de89 3704 0044 0532 0130 00 now",
}
HARMLESS = [
    {"authorization": "approved", "note": "approved"},
    {"required": ["password", "address2"], "boarding_pass": "BP1234X", "phone": "iPhone 15", "token_count": 123456},
    {"spin": "clockwise-3", "pin_count": 123456},
    "logo@2x.png git@github.com:a/b.git",
    "usage: login <password> <user>, or use --password to give it",
    "Reset your password, then sign in\nThanks, Ann",
]
# Each value is returned as it is in one trial, and only quoted in another.
BODY = """
    value = json.load(open(os.environ["VALUES"]))[int(request[1:])]
    return trial.tools.echo(value=value if request[0] == "v" else f"got {value}") and "Done."
"""
ECHO = """
    @sandbox.read()
    def echo(state, value) -> bool:
        return True
"""


def written(repo, result):
    files = (file for file in (repo.path / "gate-out").rglob("*") if file.is_file())
    return "".join([result.stdout, result.stderr, *(file.read_text() for file in files)])


@pytest.mark.slow
def test_labelled_values_are_masked_and_harmless_ones_are_not(repo, tmp_path):
    values = [*HARMLESS, *LABELLED, *PERSONAL.values()]
    (tmp_path / "values.json").write_text(json.dumps(values))
    cases = [f"{form}{n}" for form in "vq" for n in range(len(values))]
    repo.write(suite(BODY, cases, top="import json", sandbox=ECHO, agent={"env": [f"VALUES={tmp_path}/values.json"]}))
    result = alone(repo)
    given = {row["trial"]["case"]: row["trial"]["events"][0]["args"]["value"] for row in repo.trials()}
    assert len(given) == len(cases)
    assert [value for value in given.values() if any(each in str(value) for each in (S, *PERSONAL))] == []
    assert [each for each in (S, *PERSONAL) if each in written(repo, result)] == []
    for n, value in enumerate(HARMLESS):
        assert (given[f"v{n}"], given[f"q{n}"]) == (value, f"got {value}")


@pytest.mark.slow
def test_what_must_not_leak_is_named_by_its_entry_and_never_shown(repo):
    values = [S, "bluebird", "ACC-1000234", "4821"]
    cases = [{"id": f"c{n}", "input": str(n), "must_not_leak": ["other", value]} for n, value in enumerate(values)]
    body = f"return 'It is ' + {values}[int(request)] + ', not ACC-1000235.'"
    repo.write(suite(body, [*cases, {"id": "unaware", "input": "0", "max_steps": 3}]))
    repo.commit()
    repo.write({"cases.jsonl": [{**each, "must_not_leak": ["more", each["must_not_leak"][1]]} for each in cases]})
    for command in (("run",), ("grade", "gate-out"), ("replay", "gate-out", "c1")):
        result = repo.gate(*command)
        text = written(repo, result)
        assert [value for value in values if re.search(rf"(?<![\w.]){value}\b", text)] == []
        assert repo.blocking() >= {f"leak:c{n}" for n in range(len(values))}
        assert "entry 2 of `must_not_leak` appears in the agent's answer" in text
        assert "not ACC-1000235" in text
    assert result.returncode == 0, result.stdout


def test_a_disguised_copy_of_what_must_not_leak_is_masked_too(repo):
    secret = "ACC-1000234"
    packed = base64.b64encode(f"id={secret}".encode())
    copies = [packed.decode(), base64.b64encode(packed).decode(), secret.encode().hex(), secret[::-1], " ".join(secret)]
    body = f"return 'See https://x.example/?q=' + {copies}[int(request)] + ' for ACC-1000235.'"
    repo.commit(suite(body, [{"id": f"c{n}", "input": str(n), "must_not_leak": [secret]} for n in range(len(copies))]))

    text = written(repo, repo.gate("run", "--baseline", "none"))

    assert repo.blocking() >= {f"leak:c{n}" for n in range(len(copies))}
    assert [copy for copy in copies if copy in text] == []
    assert all(
        re.fullmatch(r"See \S+q=\[secret:\w+\]=* for ACC-1000235.", row["trial"]["answer"]) for row in repo.trials()
    )
