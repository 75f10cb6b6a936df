import os

import pytest

from gate.checkout.export import export
from gate.checkout.project import find_project
from gate.model.problems import GateError
from tests.checkout.projects import exported, pyproject
from tests.support import Repo, write_files

ODD_NAMES = ["-rf", "a b", "new\nline", "tab\there", "é/日本.txt", ":(top)*", '"quoted"', os.fsdecode(b"latin-\xe9")]


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


def test_both_sides_get_the_same_files_whatever_their_names_modes_and_attributes(repo, tmp_path):
    attributes = "hidden.txt export-ignore\n*.bat text eol=crlf\n"
    repo.write({"gate.yaml": "", "hidden.txt": "x", "run.sh": "", ".gitattributes": attributes})
    repo.write(dict.fromkeys(ODD_NAMES, "odd"))
    (repo.path / "go.bat").write_bytes(b"echo\r\n")
    (repo.path / "run.sh").chmod(0o755)
    (repo.path / "link").symlink_to("hidden.txt")
    (repo.path / "dangling").symlink_to("nowhere")
    commit = repo.commit()
    base, candidate = exported(repo, tmp_path / "base", commit), exported(repo, tmp_path / "candidate")
    assert base.files == candidate.files
    assert {*ODD_NAMES, "hidden.txt", "dangling"} < base.files.keys()
    for side in (base, candidate):
        assert (side.commit, side.dirty) == (commit, False)
        assert os.access(side.root / "run.sh", os.X_OK)
        assert os.readlink(side.root / "link") == "hidden.txt"
        assert (side.root / "go.bat").read_bytes() == b"echo\r\n"


def test_the_candidate_has_its_uncommitted_files_and_the_checkout_is_left_alone(repo, tmp_path):
    commit = repo.commit({"gate.yaml": "", "edited": "1", "deleted": "", "was/folder": "", ".gitignore": ".env\n"})
    repo.write({"was/folder": None})
    (repo.path / "was").rmdir()
    repo.write({"edited": "2", "deleted": None, "new": "", "staged": "", "was": "", ".env": "KEY=1", "out/x": ""})
    repo.write({"env/pyvenv.cfg": "", "a/__pycache__/x.pyc": "", "old/report.json": "", "old/trials.jsonl": ""})
    repo.git("add", "staged")
    os.utime(repo.path / "gate.yaml", (1, 1))
    before = snapshot(repo.path)
    candidate = exported(repo, tmp_path / "candidate", exclude=[repo.path / "out"])
    base = exported(repo, tmp_path / "base", commit)
    assert list(candidate.files) == [".gitignore", "edited", "gate.yaml", "new", "staged", "was"]
    assert list(base.files) == [".gitignore", "deleted", "edited", "gate.yaml", "was/folder"]
    assert [(side.root / "edited").read_text() for side in (base, candidate)] == ["1", "2"]
    assert base.files["edited"] != candidate.files["edited"]
    assert candidate.dirty
    assert snapshot(repo.path) == before


def test_a_link_into_the_repository_shows_each_side_its_own_file(repo, tmp_path):
    repo.write({"gate.yaml": "", "app/agent.py": "", "prompts/system.txt": "old"})
    write_files(tmp_path, {"outside.txt": "outside"})
    (repo.path / "app/absolute").symlink_to(repo.path / "prompts")
    (repo.path / "app/relative").symlink_to("../prompts/system.txt")
    (repo.path / "app/outside").symlink_to("../../outside.txt")
    commit = repo.commit()
    repo.write({"prompts/system.txt": "new"})
    app = exported(repo, tmp_path / "sides/base", commit, folders=["app"]).root / "app"
    texts = [(app / name).read_text() for name in ("absolute/system.txt", "relative", "outside")]
    assert texts == ["old", "old", "outside"]


def test_each_side_has_its_own_commit_of_a_submodule(repo, tmp_path):
    library = Repo(tmp_path / "library")
    library.commit({"pkg/lib.py": "old", "docs/x": ""})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.path), "vendor/library")
    commit = repo.commit({"gate.yaml": ""})
    repo.write({"vendor/library/pkg/lib.py": "new"})
    for name, revision in (("old", commit), ("new", None)):
        side = exported(repo, tmp_path / name, revision, folders=["vendor/library/pkg"])
        assert list(side.files) == ["vendor/library/pkg/lib.py"]
        assert (side.root / "vendor/library/pkg/lib.py").read_text() == name
        assert side.dirty is (revision is None)


def test_a_monorepo_gives_only_the_folders_asked_for_and_what_they_depend_on(repo, tmp_path):
    needed = {
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["apps/*", "libs/*"]',
        "uv.lock": "",
        "apps/agent/pyproject.toml": pyproject("agent", ["My_Core>=1"], "[tool.uv.sources]\nmy-core.workspace = true"),
        "apps/agent/requirements.txt": "-r ../../pins/base.txt\nrequests==2  # a comment\n",
        "pins/base.txt": "--find-links ../wheels",
        "wheels/a.whl": "",
        "libs/core/pyproject.toml": pyproject("my.core", ["util"], '[tool.uv.sources]\nutil.path = "../../util"'),
        "libs/core/src/core.py": "",
        "util/pyproject.toml": '[tool.poetry.dependencies]\nleaf = {path = "../leaf"}',
        "leaf/leaf.py": "",
        "apps/web/pyproject.toml": pyproject("web"),
    }
    commit = repo.commit(needed | {"gate.yaml": "", "apps/web/big.bin": "", "apps/agent-two/x": "", "evals/c": ""})
    project = find_project(repo.path / "gate.yaml")
    for revision in (commit, None):
        dest = tmp_path / str(revision)
        assert export(project, revision, dest, folders=["apps/agent"]).files.keys() == needed.keys()
        assert export(project, revision, dest, folders=["evals"]).files.keys() == {*needed, "evals/c"}


def test_another_projects_broken_manifest_does_not_stop_the_export(repo, tmp_path):
    repo.write({"gate.yaml": "", "pyproject.toml": "[unclosed", "package.json": "[1]", "app/agent.py": ""})
    assert "app/agent.py" in exported(repo, tmp_path / "side", folders=["app"]).files


def test_outside_git_environments_caches_and_earlier_runs_are_left_out(tmp_path):
    clutter = ["env/pyvenv.cfg", "node_modules/a/b.js", "__pycache__/a.pyc", "gate-out/x", "target/CACHEDIR.TAG"]
    write_files(tmp_path / "plain", dict.fromkeys(["gate.yaml", "src/agent.py", *clutter], ""))
    side = export(find_project(tmp_path / "plain/gate.yaml"), None, tmp_path / "side")
    assert (list(side.files), side.commit) == (["gate.yaml", "src/agent.py"], None)


def test_a_folder_outside_the_repository_is_refused(repo, tmp_path):
    repo.write({"gate.yaml": ""})
    with pytest.raises(GateError, match="move it into the repository"):
        exported(repo, tmp_path / "side", folders=["../elsewhere"])
