"""Runs a command as on a kernel that has no `seccomp` call: `python -m benchmarks.without_seccomp gate run`."""

import ctypes
import errno
import os
import struct
import sys

SECCOMP = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
LOAD, IF_EQUAL, RETURN = 0x20, 0x15, 0x06
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, MODE_FILTER = 22, 38, 2

if __name__ == "__main__":
    steps = [(LOAD, 0, 0, 0), (IF_EQUAL, 0, 1, SECCOMP), (RETURN, 0, 0, 0x50000 | errno.ENOSYS)]
    steps.append((RETURN, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(PR_SET_SECCOMP, MODE_FILTER, program, 0, 0):
        sys.exit(os.strerror(ctypes.get_errno()))
    os.execvp(sys.argv[1], sys.argv[1:])
