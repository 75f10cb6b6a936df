import pytest
from junitparser import Error, Failure, JUnitXml, Skipped

from gate.report.output.render import render
from gate.verdict.registry import exit_code
from tests.report.runs import STATES, finding, hostile_run, report_of, view_of


def parsed(report, trials=None):
    return JUnitXml.fromstring(render("junit.xml.j2", view_of(report, trials)).encode())


def results(report):
    return {test.name: [type(result) for result in test.result] for suite in parsed(report) for test in suite}


@pytest.mark.parametrize("state", STATES)
def test_the_tests_agree_with_the_exit_code(state):
    report = STATES[state]()
    kinds = {kind for kinds in results(report).values() for kind in kinds}
    assert kinds - {Skipped} == [set(), {Failure}, {Error}][exit_code(report)]
    for suite in parsed(report):
        stated = suite.tests, suite.failures, suite.errors, suite.skipped
        suite.update_statistics()
        assert stated == (suite.tests, suite.failures, suite.errors, suite.skipped)


def test_findings_of_the_suite_and_of_a_removed_case_are_tests_too():
    assert results(STATES["suite-level"]())["growth:steps"] == [Failure]
    assert results(report_of(findings=[finding("gone", "suite-weakened")]))["suite-weakened:gone"] == [Failure]


def test_neither_a_waived_case_nor_a_shard_reads_as_passed():
    assert results(STATES["waived"]()) == {"verdict": [], "fine": [], "dup": [Skipped]}
    assert results(STATES["partial"]())["verdict"] == [Skipped]


def test_markup_and_control_characters_stay_text():
    names = [test.name for suite in parsed(*hostile_run()) for test in suite]
    assert len(names) == 4
    assert "<script>window.broken=1</script>" in names[-1]
    assert r"\x1b[31m\x00" in names[-1]
