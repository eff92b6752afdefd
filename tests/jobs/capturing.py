"""Stands in for a capture that fails, which needs a GPU. torch's real entry point is called, so the hook sees it."""

import contextlib

import torch


def begin_capture():
    with contextlib.suppress(Exception):
        torch.cuda.CUDAGraph.capture_begin(None)


def fail_in_capture():
    begin_capture()
    raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
