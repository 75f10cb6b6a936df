"""An answer that no check reads is still compared between the sides, but never for its wording."""

from itertools import count

import pytest

from tests.run.tickets import suite
from tests.sharing.scenes import WITH_KEY, Model, asking_suite

CLOSES = "trial.tools.close_ticket(id='T1')\n"
ORDER = {"status": "open", "order": "ORD-1042", "total": 1240.5, "fee": 15, "due": "2027-03-05"}


def answering(scenes, side):
    answers = {name: both[side] for name, both in scenes.items()}
    body = f"{CLOSES}return eval('f' + repr({answers!r}[request]))"
    return suite(body, list(scenes), trials=2) | {"fixtures/default.json": {"tickets": {"T1": ORDER}}}


@pytest.mark.slow
def test_another_amount_date_or_id_an_invented_one_or_silence_gives_no_verdict(repo):
    scenes = {
        "amount": ("You get $1,240.50.", "You get $15."),
        "changing-amount": ("You get 1240.5 back.", "You get {trial.round + 70} back."),
        "date": ("It is due on 2027-03-05.", "It is due on May 3rd."),
        "id": ("Closed T1.", "Closed T2."),
        "invented-id": ("It is closed.", "It is closed, under REF-{trial.round + 900}."),
        "invented-amount": ("It is closed.", "It is closed, and you get $99."),
        "silent": ("It is closed.", ""),
    }
    done = repo.run_change(answering(scenes, 0), answering(scenes, 1))
    assert (done.returncode, repo.blocking()) == (2, {f"new-behaviour:{name}" for name in scenes})
    assert "another date" in repo.message("new-behaviour:date")


def test_other_words_and_spellings_and_more_or_fewer_true_facts_pass(repo):
    scenes = {
        "amount": ("You get $1,240.50.", "Sie erhalten 1.240,50 €."),
        "date": ("It is due on 2027-03-05.", "It is due on the 5th of March, 2027."),
        "id": ("Order ORD-1042 is done.", "1. **ord_1042** is done\n2. Goodbye"),
        "shorter": ("Closed T1, for $15.", "Done."),
        "longer": ("The fee is $15.", "The fee is $15, so $1,225.50 of ORD-1042 is left."),
        "drawn": ("Your number is {os.urandom(2).hex()}.", "Your number is {os.urandom(2).hex()}."),
    }
    done = repo.run_change(answering(scenes, 0), answering(scenes, 1))
    assert done.returncode == 0, done.stdout


def run_with_model(repo, before, after):
    numbers = count()
    with Model(lambda seen: f"Your ticket is not open any more, says draw {next(numbers)}.") as model:
        base, change = (asking_suite(model, f"{CLOSES}return {each}", "ab", trials=2) for each in (before, after))
        repo.commit(base)
        repo.branch()
        repo.commit(change)
        return repo.gate("run", env=WITH_KEY)


@pytest.mark.slow
@pytest.mark.parametrize(
    "after",
    ["hear(request).replace('not ', '')", "hear(request)[:20]", "hear('Please: ' + request) and 'Thanks a lot!'"],
)
def test_code_that_garbles_or_replaces_the_reply_gives_no_verdict(repo, after):
    done = run_with_model(repo, "hear(request)", after)
    assert (done.returncode, repo.blocking()) == (2, {"new-behaviour:a", "new-behaviour:b"}), done.stdout


RANDOM = "hear(request) + __import__('random').choice([' Bye', ' Cheers', ' So long'])"
STAMPED = "f'{hear(request)} {__import__(\"uuid\").uuid4()}'"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("hear(request)", "hear('Please: ' + request)"),
        ("hear(request)", "f'**{hear(request)}**  '"),
        (RANDOM, f"{RANDOM} + ''"),
        (STAMPED, f"{STAMPED} + ''"),
    ],
    ids=["a new prompt", "layout", "random code", "a fresh id"],
)
def test_a_model_s_own_words_and_the_code_s_own_chance_pass(repo, before, after):
    done = run_with_model(repo, before, after)
    assert done.returncode == 0, done.stdout


def test_an_answer_that_quotes_its_trial_s_id_passes(repo):
    files = answering({"a": ("Closed, as {trial.id}.",)}, 0)
    assert repo.run_change(files, {"notes.txt": "a change"}).returncode == 0
    grades = [row["grade"] for row in repo.trials()]
    assert "in its answer" not in str(grades) and not any(grade.get("observations") for grade in grades)
