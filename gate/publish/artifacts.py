"""Fetches the run folder that another workflow run stored. The archive is untrusted."""

import re
import shutil
import tempfile
import zipfile
import zlib
from contextlib import closing
from pathlib import Path
from typing import IO
from urllib.request import urlopen

from gate.github.client import Artifact, GitHubClient
from gate.github.retry import retried
from gate.model.problems import GateError, Problem
from gate.store.folder import RunFolder

MOST_BYTES = 4 * 1024**3
MOST_FILES = 200_000

# Reports for people are rendered afresh, so only the evidence is taken.
_EVIDENCE = re.compile(r"report\.json|trials\.jsonl|blobs/\w[\w.-]{0,100}", re.ASCII)


def fetch_run(client: GitHubClient, artifact: Artifact, folder: Path) -> None:
    with tempfile.TemporaryFile() as archive:
        _download(client, artifact, archive)
        with closing(RunFolder(folder)) as destination:
            destination.make_room()
            unpack(archive, folder)


def unpack(archive: IO[bytes], folder: Path) -> None:
    cure = "Run the evaluation again."
    try:
        with zipfile.ZipFile(archive) as files:
            wanted = [entry for entry in files.infolist() if _EVIDENCE.fullmatch(entry.filename)]
            # zipfile reads no further than an entry's stated size.
            if len(wanted) > MOST_FILES or sum(entry.file_size for entry in wanted) > MOST_BYTES:
                limits = f"{MOST_FILES:,} files or {MOST_BYTES // 1024**3} GiB"
                raise GateError(Problem(f"the stored run holds more than {limits}", "Split the suite into two gates."))
            files.extractall(folder, wanted)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise GateError(Problem(f"the stored run is not a readable archive: {error}", cure)) from error


@retried("fetch the stored run", "actions: read")
def _download(client: GitHubClient, artifact: Artifact, archive: IO[bytes]) -> None:
    archive.seek(0)
    archive.truncate()
    with urlopen(client.download_url(artifact), timeout=60) as reply:
        shutil.copyfileobj(reply, archive)
