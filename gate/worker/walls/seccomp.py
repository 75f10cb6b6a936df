"""The seccomp filter, and the listener on which the kernel hands over the calls that it stops.

See seccomp_unotify(2). A call that cannot reach or change anything, such as a `read` or an `open` for reading, is
never stopped, and so costs next to nothing.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import struct
import sys

from gate.worker.walls.files import WRITING

# The number of each call on x86_64 and on aarch64.
_STOPPED = {
    "bind": (49, 200),
    "connect": (42, 203),
    "listen": (50, 201),
    "recvfrom": (45, 207),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "chmod": (90, None),
    "chown": (92, None),
    "creat": (85, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "lchown": (94, None),
    "link": (86, None),
    "linkat": (265, 37),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "open": (2, None),
    "openat": (257, 56),
    "removexattr": (197, 14),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "rmdir": (84, None),
    "setxattr": (188, 5),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "truncate": (76, 45),
    "unlink": (87, None),
    "unlinkat": (263, 35),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}
# Other ways to do the same. Libraries that try them fall back to the calls above, as on an older kernel.
_ABSENT = {
    "file_setattr": (469, 469),
    "io_uring_setup": (425, 425),
    "open_by_handle_at": (304, 265),
    "openat2": (437, 437),
    "removexattrat": (466, 466),
    "setxattrat": (463, 463),
}
_FLAGS_ARGUMENT = {"open": 1, "openat": 2}  # stopped only for writing
_ADDRESS_ARGUMENT = {"sendto": 4, "recvfrom": 4}  # stopped only with an address
# For each machine: its column above, its AUDIT_ARCH, and the number of `seccomp`.
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
_OLDEST_KERNEL = (5, 9)  # the first that can put a socket into the caller

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16  # offsets in seccomp_data
_X32 = 0x40000000
_ALLOW, _NOTIFY, _ENOSYS = ((_RETURN, 0, 0, action) for action in (0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS))

_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 4, 8, 32
_RECV, _SEND, _ID_VALID, _ADDFD, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103, 0x40082104
_CONTINUE = _SETFD = _SYNC_WAKE_UP = 1
_NOTIFICATION = struct.Struct("QIIiIQ6Q")


def is_supported() -> bool:
    system = os.uname()
    version = tuple(map(int, re.findall(r"\d+", system.release)[:2]))
    return sys.platform == "linux" and system.machine in _MACHINES and sys.maxsize > 2**32 and version >= _OLDEST_KERNEL


def install_filter() -> int | None:
    """On this thread and all that it starts. Returns the listener's descriptor, or None if the kernel refuses."""
    column, arch, seccomp = _MACHINES[os.uname().machine]
    steps = _program(column, arch)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    # From Linux 5.19 on, a signal no longer interrupts a call that the supervisor has taken up.
    for newer in (_WAIT_KILLABLE_RECV, 0):
        listener: int = libc.syscall(seccomp, _SET_MODE_FILTER, _NEW_LISTENER | _SPEC_ALLOW | newer, program)
        if listener >= 0:
            return listener
    return None


def _program(column: int, arch: int) -> list[tuple[int, int, int, int]]:
    """Each step is an operation, how many steps to skip if it holds and if it does not, and an operand."""
    steps = [(_LOAD, 0, 0, _ARCH), (_IF_EQUAL, 1, 0, arch), _ENOSYS]
    steps += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32), _ENOSYS]
    for name, numbers in {**_STOPPED, **_ABSENT}.items():
        if name in _FLAGS_ARGUMENT:
            flags = _ARGUMENTS + 8 * _FLAGS_ARGUMENT[name]
            rule = [(_LOAD, 0, 0, flags), (_IF_ANY_BIT, 0, 1, WRITING), _NOTIFY, _ALLOW]
        elif name in _ADDRESS_ARGUMENT:
            low = _ARGUMENTS + 8 * _ADDRESS_ARGUMENT[name]
            rule = [(_LOAD, 0, 0, low), (_IF_EQUAL, 0, 2, 0), (_LOAD, 0, 0, low + 4), (_IF_EQUAL, 1, 0, 0)]
            rule += [_NOTIFY, _ALLOW]
        else:
            rule = [_ENOSYS if name in _ABSENT else _NOTIFY]
        if (number := numbers[column]) is not None:
            steps += [(_IF_EQUAL, 0, len(rule), number), *rule]
    return [*steps, _ALLOW]


class Listener:
    """Its methods raise FileNotFoundError once the caller has been killed or interrupted."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        column = _MACHINES[os.uname().machine][0]
        self._names = {numbers[column]: name for name, numbers in _STOPPED.items()}
        with contextlib.suppress(OSError):  # from Linux 6.6 on, the two processes can take turns on one core
            fcntl.ioctl(fd, _SET_FLAGS, _SYNC_WAKE_UP)

    def receive(self) -> tuple[int, int, str, list[int]]:
        """The call's id, its thread, its name and its arguments."""
        notification = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(self.fd, _RECV, notification)
        id, thread, _, number, _, _, *arguments = _NOTIFICATION.unpack(notification)
        return id, thread, self._names[number], arguments

    def answer(self, id: int, error: int | None) -> None:
        """None lets the call go on. Otherwise it ends with this errno, or succeeds with 0."""
        fcntl.ioctl(self.fd, _SEND, struct.pack("QqiI", id, 0, -(error or 0), _CONTINUE if error is None else 0))

    def check_waiting(self, id: int) -> None:
        fcntl.ioctl(self.fd, _ID_VALID, struct.pack("Q", id))

    def replace_descriptor(self, id: int, theirs: int, ours: int, flags: int) -> None:
        fcntl.ioctl(self.fd, _ADDFD, struct.pack("QIIII", id, _SETFD, ours, theirs, flags))
