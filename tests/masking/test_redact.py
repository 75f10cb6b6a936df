import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.masking.private import placeholder
from gate.masking.redact import Redactor, secrets_in_environment

PERSONAL = [
    "a.b+c@mail.example.org",
    "4111111111111111",
    "5500-0000-0000-0004",
    "3782 822463 10005",
    "123-45-6789",
    "+44 20 7946 0958",
    "(212) 555-0100",
    "(212) 555 0100",
    "212-555-0100",
    "212.555.0100",
    "DE89 3704 0044 0532 0130 00",
    "GB82WEST12345698765432",
    "415 555 0134",
    "sk-" + "a" * 30,
    "rk_test_" + "a1" * 12,
    "xoxp-" + "12-ab" * 5,
    "glpat-" + "a1" * 10,
    "eyJ" + "hbGc" * 4 + ".eyJzdWIi.c2lnbmVk",
    "-----BEGIN RSA PRIVATE " + "KEY-----\nMIIEow\nIBAAKC\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("text", PERSONAL)
def test_personal_data_and_keys_are_masked(text):
    masked = Redactor().text(f"Reach {text}, please")

    assert text not in masked and masked.startswith("Reach [") and masked.endswith("], please")


@pytest.mark.parametrize("text", ["INV-2026-0042", "2027-01-02T10:00:00+01:00", "4111111111111112", "1234.5678", "a@b"])
def test_ids_dates_and_amounts_are_kept(text):
    assert Redactor().text(text) == text


def test_a_card_number_is_masked_also_where_it_is_a_number():
    assert Redactor().json([4111111111111111, 4111111111111112]) == [
        placeholder("card", "4111111111111111"),
        4111111111111112,
    ]


@given(st.integers(0, 2**48))
def test_the_hash_of_a_model_s_request_is_never_masked(number):
    assert Redactor().json([number, 30569309025904]) == [number, 30569309025904]


def test_the_same_text_gets_the_same_placeholder_in_keys_and_values():
    masked = Redactor(patterns=[r"EMP-\d+"]).json({"EMP-1": ["EMP-1", "EMP-2"]})

    ((key, (same, other)),) = masked.items()
    assert key == same != other and "EMP" not in key


def test_a_password_is_masked_by_its_key_and_when_quoted_out_of_its_url(monkeypatch):
    monkeypatch.setenv("DB_URL", "postgres://app:hunter2%21hunter2@db/shop")
    redactor = Redactor(secrets_in_environment(["DB_URL"]))
    login = {"user": "app", "accessToken": "opaque-value", "token_count": "12345678"}

    assert "hunter2" not in redactor.text("bad password hunter2!hunter2, also as hunter2%21hunter2")
    assert redactor.json(login) == {**login, "accessToken": placeholder("secret", "opaque-value")}


@given(
    st.text(st.characters(codec="utf-8"), min_size=8, max_size=20), st.text(st.characters(codec="utf-8"), max_size=5)
)
def test_no_secret_survives_whatever_it_is_made_of(secret, around):
    redactor = Redactor([secret])

    assert secret not in redactor.text(around + secret + around)


@pytest.mark.parametrize(
    "text",
    ["login(password=password)", "password: str", "api_key=os.environ['KEY']", "100 200 3000", "http://db:5432/a@b"],
)
def test_code_and_prose_about_secrets_are_kept(text):
    assert Redactor().text(text) == text


def test_the_ordinary_words_of_a_secret_are_kept_unless_a_cut_left_them():
    redactor = Redactor(["postgres://app@db.internal/shop", "correct horse battery staple"])

    assert redactor.text("postgres on db.internal is correct") == "postgres on db.internal is correct"
    assert "horse" not in redactor.text("it is correct horse batt…")


def test_a_guess_at_a_short_secret_cannot_be_confirmed():
    stored = Redactor().json({"password": "hunter2"})

    assert sum(Redactor().json({"password": f"guess{number}"}) == stored for number in range(2560)) >= 5


def test_masking_twice_is_masking_once():
    once = Redactor().json({"password": "secret", "said": 'password="secret", redis://a:b7Xq@db, kim@example.org'})

    assert Redactor().json(once) == once
