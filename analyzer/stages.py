"""Lets several logs go through each stage of the analysis together.

A stage's code and tables then stay in the processor's caches, which saves about a tenth of a folder's time. The work
on one log is a generator that yields between its stages.
"""

from collections.abc import Generator, Sequence
from itertools import zip_longest
from typing import TypeVar

_Result = TypeVar("_Result")
Stages = Generator[None, None, _Result]


def run_alone(stages: Stages[_Result]) -> _Result:
    while True:
        try:
            next(stages)
        except StopIteration as end:
            result: _Result = end.value
            return result


def run_together(logs: Sequence[Stages[None]]) -> None:
    for _ in zip_longest(*logs):
        pass
