"""Which of a side's files were read, by any program. The file system's access times tell, at no cost to a trial."""

import os
from contextlib import suppress

from gate.checkout.export import OWN_FOLDER, Export

_PROBE = f"{OWN_FOLDER}/probe"


def forget_reads(export: Export) -> None:
    """Even under `relatime`, a read renews an access time that is older than the file."""
    probe = export.root / _PROBE
    probe.parent.mkdir(exist_ok=True)
    probe.write_bytes(b"read")
    for path in (*list(export.files), _PROBE):
        with suppress(FileNotFoundError):
            file = f"{export.root}/{path}"
            os.utime(file, ns=(0, os.lstat(file).st_mtime_ns), follow_symlinks=False)
    probe.read_bytes()


def files_read(export: Export) -> set[str] | None:
    """Since `forget_reads`. None where the file system keeps no access times. A file that is gone counts as read."""

    def was_read(path: str) -> bool:
        try:
            return os.lstat(f"{export.root}/{path}").st_atime_ns > 0
        except OSError:
            return True

    return set(filter(was_read, list(export.files))) if was_read(_PROBE) else None
