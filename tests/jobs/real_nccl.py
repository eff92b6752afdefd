"""Asks the real libnccl where it listens. Its first step, choosing an interface, needs no GPU."""

import ctypes
import os
import socket


def library():
    return ctypes.CDLL(os.environ["NCCL_LIBRARY"])


def version():
    number = ctypes.c_int()
    library().ncclGetVersion(ctypes.byref(number))
    return number.value // 10_000, number.value // 100 % 100, number.value % 100


def endpoint():
    """The address and port in a new unique id, or None where NCCL finds no interface."""
    unique_id = ctypes.create_string_buffer(128)
    if library().ncclGetUniqueId(unique_id):
        return None
    return socket.inet_ntoa(unique_id.raw[12:16]), int.from_bytes(unique_id.raw[10:12], "big")
