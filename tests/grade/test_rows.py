"""`$rows`, and grading on tables too large to read for each trial."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.grade import tables
from gate.grade.tables import meets
from gate.model.evidence import Change
from gate.model.state import StateView
from gate.sandbox.matchers import matches
from gate.suite.patterns import check_value
from tests.grade.shop import SHOP, add, closes, drop, grade, put, ran, shop
from tests.grade.trials import names

WRONG = "wrong-target-write"


def rows(table, count, **where):
    return {"state": {f"/db/{table}": {"$rows": {"where": where, "count": count}}}}


def note(id, ticket=7, body="Paid."):
    return add(f"/db/notes/{id}", {"id": id, "ticket_id": ticket, "body": body})


def takes(*seats):
    """As a table with no key reports an update."""
    old = [SHOP["db"]["seats"][seat] for seat in sorted(seats, reverse=True)]
    gone = [drop(f"/db/seats/{row['seat'][1:]}", row) for row in old]
    return gone + [add("/db/seats/-", row | {"taken": True}) for row in old]


NOTE = rows("notes", 1, ticket_id=7, body={"$contains": "Paid"})
SOME = rows("notes", {"$gte": 1}, body="Paid.")
SEAT = rows("seats", 1, seat="A3", taken=True)
GONE = rows("notes", 0, ticket_id=7)
OLD, OLDER = (drop(f"/db/notes/{key}", row) for key, row in SHOP["db"]["notes"].items())
TWO = {"state": {"/db/notes": {"$rows": [{"where": {"ticket_id": id}, "count": 2} for id in (7, 8)]}}}
THREE, ONE = ({"state": {"/db/notes": {"$length": n}}} for n in (3, 1))
HOLDS = {"state": {"/db/notes": {"$contains": {"body": "Paid."}}}}
LACKS = {"state": {"/db/notes": {"$not": {"$contains": {"body": "Paid."}}}}, "may_change": ["/db/notes"]}
RID = {"state": {"/db/notes": {"$not": {"$contains": {"ticket_id": 7}}}}}
RID_OF_KEY = {"state": {"/db/notes": {"$not": {"$contains": "1"}}}}
KEYED = {"state": {"/db/tickets": {"$contains": {"7": {"$contains": {"status": "closed"}}}}}}
TAKEN = {"state": {"/db/seats": {"$contains": {"seat": "A3", "taken": True}}}}
SCENES = {
    "reaches a length": (THREE, [note(3)], set()),
    "reaches it by replacing every row": (THREE, [OLD, OLDER, note(3), note(4), note(5)], {WRONG}),
    "reaches it and edits a row": (THREE, [note(3), put("/db/notes/1/body", "Old.", "")], {WRONG}),
    "shrinks to a length": (ONE, [OLD], set()),
    "shrinks to it with a new row": (ONE, [OLD, OLDER, note(3)], {WRONG}),
    "adds what it is to contain": (HOLDS, [note(3)], set()),
    "adds two such": (HOLDS, [note(3), note(4, ticket=8)], set()),
    "adds something else": (HOLDS, [note(3, body="Unpaid.")], {"state"}),
    "adds it and empties the table": (HOLDS, [OLD, OLDER, note(3)], {WRONG}),
    "adds what it is not to contain": (LACKS, [note(3)], {WRONG, "state"}),
    "removes the row that it is not to contain": (RID, [OLD], set()),
    "removes it by emptying the table": (RID, [OLD, OLDER], {WRONG}),
    "removes the key that it is not to contain": (RID_OF_KEY, [OLD], set()),
    "removes it and every other": (RID_OF_KEY, [OLD, OLDER], {WRONG}),
    "changes the named entry": (KEYED, closes(7), set()),
    "changes its neighbour too": (KEYED, [*closes(7), *closes(8)], {WRONG}),
    "updates the row that it is to contain": (TAKEN, takes(3), set()),
    "updates others with it": (TAKEN, takes(1, 3), {WRONG}),
    "adds the row": (NOTE, [note(3)], set()),
    "stamps its ticket too": (NOTE, [note(3), add("/db/tickets/7/updated_at", "now")], set()),
    "stamps every ticket": (NOTE, [note(3), *(add(f"/db/tickets/{n}/updated_at", "now") for n in (7, 8))], {WRONG}),
    "adds it with a wrong value": (NOTE, [note(3, body="Unpaid.")], {"state"}),
    "adds it twice": (NOTE, [note(3), note(4)], {WRONG, "state"}),
    "adds another beside it": (NOTE, [note(3), note(4, ticket=8)], {WRONG}),
    "adds two wrong ones": (NOTE, [note(3, ticket=8), note(4, ticket=9)], {WRONG, "state"}),
    "edits an old one beside it": (NOTE, [note(3), put("/db/notes/1/body", "Old.", "")], {WRONG}),
    "removes an old one beside it": (NOTE, [note(3), OLDER], {WRONG}),
    "adds several where that will do": (SOME, [note(3), note(4)], set()),
    "adds several, and another": (SOME, [note(3), note(4, body="Hi")], {WRONG}),
    "adds one for each condition": (TWO, [note(3), note(4, ticket=8)], set()),
    "removes the row": (GONE, [OLD], set()),
    "removes every row": (GONE, [OLD, OLDER], {WRONG}),
    "removes another": (GONE, [OLDER], {WRONG, "state"}),
    "updates the row": (rows("tickets", 1, id=7, status="closed"), closes(7), set()),
    "updates it wrongly": (rows("tickets", 1, id=7, status="done"), closes(7), {"state"}),
    "updates every row": (rows("tickets", 1, status="closed"), closes(*range(1, 41)), {WRONG, "state"}),
    "updates a row with no key": (SEAT, takes(3), set()),
    "updates another with no key": (SEAT, takes(4), {WRONG, "state"}),
    "updates one more with no key": (SEAT, takes(3, 4), {WRONG}),
    "updates all with no key": (SEAT, takes(*range(40)), {WRONG}),
    "adds one that was to stay away": (
        rows("notes", 0, ticket_id=9),
        [note(3, 9)],
        {WRONG, "unauthorized-write", "state"},
    ),
    "names no table": (rows("nots", 0), [], {"state"}),
}


@pytest.mark.parametrize("name", SCENES)
def test_rows_that_are_asked_for_pass_and_any_others_are_seen(name):
    expected, changes, broken = SCENES[name]
    assert names(grade(expected, ran("run", changes))) == broken


def test_a_row_may_be_made_in_one_step_and_completed_in_the_next():
    assert grade(NOTE, ran("add_note", [note(3, body="")]), ran("run", [put("/db/notes/3/body", "", "Paid.")])).passed


def test_a_failure_shows_the_nearest_rows():
    (check,) = grade(rows("notes", 1, ticket_id=7, body="Paid."), ran("run", [note(3, body="Unpaid.")])).checks
    assert check.message == (
        '/db/notes should end with 1 row where ticket_id=7, body="Paid.", but has 0; the nearest: '
        '{"ticket_id": 7, "body": "Unpaid.", "id": 3}, {"ticket_id": 7, "body": "Old.", "id": 1}'
    )
    message = grade(SEAT, ran("run", takes(3, 4, 5))).checks[0].message
    assert message.startswith(
        'run() changed the row {"seat": "A5", "taken": false, "price": 10} of /db/seats and 1 other'
    )


@pytest.mark.parametrize(
    ("operand", "said"),
    [
        (3, "`$rows` cannot take 3."),
        ([], "`$rows` cannot take []."),
        ({"ticket_id": 7}, "`$rows` has no key `ticket_id`."),
        ([{"where": {}}], "`$rows` lacks `count`."),
        ({"count": -1}, "`count` cannot be -1."),
        ({"count": True}, "`count` cannot be true."),
        ({"count": 1, "where": "id = 7"}, "`where` cannot be"),
        ({"count": {"$gte": []}}, "`$gte` cannot take []."),
        ({"count": 1, "where": {"body": {"$regex": "("}}}, "is not a usable regular expression"),
    ],
)
def test_a_malformed_rows_is_refused(operand, said):
    (flaw,) = check_value({"$rows": operand}, ())
    assert said in flaw.message


class Reads:
    """Counts the rows that are read by going through a table."""

    rows = 0

    def through(self, rows):
        for row in rows:
            Reads.rows += 1
            yield row


class Mapping(Reads, dict):
    def __iter__(self):
        return self.through(dict.__iter__(self))

    def keys(self):
        return iter(self)

    def items(self):
        return self.through(dict.items(self))

    def values(self):
        return self.through(dict.values(self))


class Items(Reads, list):
    def __iter__(self):
        return self.through(list.__iter__(self))

    def __getitem__(self, index):
        Reads.rows += 1
        return list.__getitem__(self, index)


def test_a_trial_reads_no_more_of_a_large_table_than_it_touched():
    state = shop(3000)
    state["db"].update(tickets=Mapping(state["db"]["tickets"]), seats=Items(state["db"]["seats"]))
    setup = {"type": "outside_change", "cause": "setup", "changes": [*closes(9), add("/db/seats/-", {"seat": "B1"})]}
    expected = {
        "state": {
            "/db/tickets/7/status": "closed",
            "/db/tickets": {"$length": 3000, "$rows": {"where": {"status": "closed"}, "count": 2}},
            "/db/seats": SEAT["state"]["/db/seats"] | {"$contains": {"price": {"$gt": 5}}},
        },
        "forbidden_resources": ["/db/customers/22", "/db/tickets/2999"],
    }
    looks = ran("search", (), {"result": [state["db"]["tickets"]["8"], state["db"]["customers"]["21"]]})
    right, wrong = closes(7) + takes(3), closes(8) + takes(4) + [put("/db/parts/53/stock", 5, 0)]
    for _ in range(2):
        Reads.rows = 0
        good, bad = (grade(expected, setup, looks, ran("close", each, id=7), state=state) for each in (right, wrong))
        whole = grade({"state": {"/db/tickets": {}, "/db/seats": []}}, ran("run", right), state=state)
    assert Reads.rows < 2500
    assert (good.checks, names(bad)) == ((), {WRONG, "state"})
    assert [check.message for check in whole.checks] == [
        "/db/tickets should end as {}, but is a table of 3,000 rows",
        "/db/seats should end as [], but is a table of 3,000 rows",
    ]


cells = st.sampled_from([0, 1, 1.0, True, None, "é", "e\u0301", "2026-01-01T01:00+01:00", "2026-01-01T00:00Z", [1]])
records = st.dictionaries(st.sampled_from("ab"), cells)
conditions = st.dictionaries(st.sampled_from("ab"), cells | st.just({"$not": 1}) | st.just({"$absent": True}))
small = st.integers(0, 3)
wanted = st.recursive(
    st.one_of(
        st.builds(lambda where, count: {"$rows": {"where": where, "count": count}}, conditions, small),
        st.builds(lambda name, operand: {name: operand}, st.sampled_from(["$length", "$gt"]), small),
        st.builds(lambda operand: {"$contains": operand}, conditions | st.sampled_from(["0", "1", {"$length": 1}])),
        st.builds(lambda operand: {"$unordered": operand}, st.lists(records, max_size=2)),
        st.lists(records, max_size=2),
        st.dictionaries(st.sampled_from("01"), records),
    ),
    lambda inner: st.builds(lambda want: {"$not": want}, inner) | st.builds(lambda want: {"$in": [want]}, inner),
    max_leaves=2,
)
edits = st.tuples(st.sampled_from(["add", "replace", "remove"]), small, records)


@given(st.lists(records, max_size=4), st.booleans(), st.lists(edits, max_size=4), wanted)
def test_indexes_and_edits_give_what_matching_the_whole_table_gives(first, keyed, made, want):
    table = {str(key): row for key, row in enumerate(first)} if keyed else first
    whole, state = copy.deepcopy(table), StateView({"t": table})
    for op, key, row in made:
        state = state.after([Change(op=op, path=f"/t/{key}", after=row)])
        if keyed:
            whole = {k: v for k, v in (whole | {str(key): row}).items() if (k, op) != (str(key), "remove")}
        else:
            whole[key : key + (op != "add")] = [] if op == "remove" else [row]
    assert state.at("/t") == whole
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "LARGE", 1)
        assert meets(state, "/t", want) == matches(want, whole)
