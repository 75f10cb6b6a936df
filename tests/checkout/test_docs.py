import re

import pytest

from gate.suite.config import load_config
from tests.support import ROOT

EXAMPLES = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/environments.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_config_on_the_environments_page_loads(tmp_path, example):
    (tmp_path / "gate.yaml").write_text(example)
    assert load_config(tmp_path / "gate.yaml").agent.python in example
