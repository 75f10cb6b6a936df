"""What fuzzing the worker's messages found."""

import pytest

from tests.grade.trials import graded, names, step


@pytest.mark.parametrize(
    "path",
    ["/refunds/" + "9" * 5000, "/refunds/" + "9" * 5000 + "/amount", "/refunds" + "/a" * 2000],
    ids=["a huge index", "a huge index on the way", "a very deep path"],
)
def test_a_change_at_an_absurd_place_is_graded_like_any_other(path):
    write = step("send", {}, step=1, changes=[{"op": "add", "path": path, "after": 1}])
    assert names(graded({"state": {"/refunds": []}, "max_write_calls": 1}, write)) == {"wrong-target-write", "state"}
