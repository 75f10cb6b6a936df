"""A system call that the kernel has stopped, and what /proc tells of the thread that made it."""

import os
from collections.abc import Iterator

from gate.worker.walls.files import real_path
from gate.worker.walls.seccomp import Listener

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_SYMLINK_FOLLOW = -100, 0x100, 0x400
_LONGEST_PATH = 4096

# For each path that a call changes: how, the arguments that hold its folder's descriptor and the path, and whether a
# link at its end is followed.
_PATHS: dict[str, list[tuple[str, int | None, int | None, bool]]] = {
    **{name: [("open", None, 0, True)] for name in ("open", "creat")},
    "openat": [("open", 0, 1, True)],
    **{name: [("create", None, 0, False)] for name in ("mkdir", "mknod")},
    **{name: [("create", 0, 1, False)] for name in ("mkdirat", "mknodat")},
    "symlink": [("create", None, 1, False)],
    "symlinkat": [("create", 1, 2, False)],
    "link": [("create", None, 1, False), ("link", None, 0, False)],
    "linkat": [("create", 2, 3, False), ("link", 0, 1, False)],
    "rename": [("alter", None, 0, False), ("alter", None, 1, False)],
    **{name: [("alter", 0, 1, False), ("alter", 2, 3, False)] for name in ("renameat", "renameat2")},
    **{name: [("alter", None, 0, False)] for name in ("unlink", "rmdir", "lchown", "lsetxattr", "lremovexattr")},
    "unlinkat": [("alter", 0, 1, False)],
    **{name: [("alter", None, 0, True)] for name in ("truncate", "chmod", "chown", "utime", "utimes")},
    **{name: [("alter", None, 0, True)] for name in ("setxattr", "removexattr")},
    **{name: [("alter", 0, 1, True)] for name in ("fchmodat", "fchmodat2", "fchownat", "futimesat", "utimensat")},
    **{name: [("alter", 0, None, True)] for name in ("fchmod", "fchown", "fsetxattr", "fremovexattr")},
}
# The argument that holds a call's flags, and the flag that turns its way with a link round.
_LINK_FLAG = {
    "open": (1, os.O_NOFOLLOW),
    "openat": (2, os.O_NOFOLLOW),
    "fchmodat2": (3, _AT_SYMLINK_NOFOLLOW),
    "fchownat": (4, _AT_SYMLINK_NOFOLLOW),
    "utimensat": (3, _AT_SYMLINK_NOFOLLOW),
    "linkat": (4, _AT_SYMLINK_FOLLOW),
}


class Call:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self.id, self.thread, self.name, self.arguments = listener.receive()

    @property
    def program(self) -> str:
        try:
            return os.path.basename(os.readlink(f"/proc/{self.thread}/exe"))
        except PermissionError:
            with open(f"/proc/{self.thread}/comm", errors="replace") as name:
                return name.read().strip()

    def integer(self, argument: int) -> int:
        """The upper half of the register that holds a C int may be anything."""
        return (self.arguments[argument] + 2**31) % 2**32 - 2**31

    def descriptor(self, argument: int) -> str:
        return f"/proc/{self.thread}/fd/{self.integer(argument)}"

    def read(self, pointer: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, pointer)
        finally:
            os.close(memory)

    def write(self, pointer: int, data: bytes) -> None:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_WRONLY)
        try:
            self._listener.check_waiting(self.id)  # or the memory may hold something else by now
            os.pwrite(memory, data, pointer)
        finally:
            os.close(memory)

    def replace_socket(self, ours: int) -> None:
        with open(f"/proc/{self.thread}/fdinfo/{self.integer(0)}") as details:
            flags = int(details.read().partition("flags:")[2].split()[0], 8)
        os.set_blocking(ours, not flags & os.O_NONBLOCK)
        self._listener.replace_descriptor(self.id, self.integer(0), ours, flags & os.O_CLOEXEC)

    def changes(self) -> Iterator[tuple[str, str]]:
        """How it would change each of its files, and that file's real path."""
        argument, flag = _LINK_FLAG.get(self.name, (0, 0))
        flags = self.arguments[argument]
        if self.name in ("open", "openat") and flags & os.O_TMPFILE == os.O_TMPFILE:  # a file with no name
            return
        for change, folder, text, follow in _PATHS[self.name]:
            pointer = 0 if text is None else self.arguments[text]
            path = os.fsdecode(self.read(pointer, _LONGEST_PATH).partition(b"\0")[0]) if pointer else ""
            at_folder = folder is not None and self.integer(folder) != _AT_FDCWD
            if path or at_folder:  # with neither, the call fails by itself
                turned = change != "create" and bool(flags & flag)
                yield change, self.real_path(path, follow != turned, folder if at_folder else None)

    def real_path(self, path: str, follow: bool, folder: int | None = None) -> str:
        if not path.startswith("/"):
            start = os.readlink(f"/proc/{self.thread}/cwd" if folder is None else self.descriptor(folder))
            if not start.startswith("/"):  # a pipe or a socket
                return f"{start} (deleted)"
            path = f"{start}/{path}" if path else start
        return real_path(path, follow, self.thread)


def lineage(thread: int) -> Iterator[tuple[int, int]]:
    """The thread and its ancestors below this process. Each comes with its start time, since ids are used again."""
    while thread not in (os.getpid(), 0):
        stat = os.open(f"/proc/{thread}/stat", os.O_RDONLY)
        try:
            fields = os.read(stat, 1024).rpartition(b")")[2].split()
        finally:
            os.close(stat)
        yield thread, int(fields[19])
        thread = int(fields[1])
