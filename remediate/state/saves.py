"""Groups the saves that the hook reports into checkpoints, and tells which of them are whole."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ..hook._ddp_watch_hook import events
from ..hook._ddp_watch_hook.paths import covers
from ..model.progress import Checkpoint, Position

_MAX_GROUPS, _MAX_RESUMABLE_GROUPS = 16, 4
_NUMBERED_FOLDER = re.compile(r"(?i)(step|epoch|iter\w*|checkpoint|ckpt)[-_=]?\d+k?(?![a-z\d])|^\d+$|^(last|latest)")
_OWN_STEP = re.compile(r"(?i)(step|epoch|iter\w*|checkpoint|ckpt)[-_=]?\d+\.")
_SHARD = re.compile(r"(?i)(rank|shard|part)[-_]?\d|^\d+\.|[-_]\d{1,3}\.")
_SIDE_FILE = re.compile(r"(?i)best|optim|sched|rng|scaler|pred|sample|embed|feature|score|metric|(?<![a-z])ema")


@dataclass
class Save:
    begun: events.SaveBegun
    rank: int | None
    path: str
    has_ended: bool = False


@dataclass
class SaveGroup:
    """What one job saved between two of its steps. `went_on` holds the processes that have taken a step since."""

    job: int | None
    steps: int
    time: float
    turn: int
    saves: list[Save] = field(default_factory=list)
    went_on: set[int] = field(default_factory=set)
    companions: set[str] = field(default_factory=set)  # The other files in a folder such as step-30.
    shares_folder: bool = False  # Other checkpoints lie in the same folder, so it is the run's, whatever its name.

    @property
    def parts(self) -> int:
        return len(self.saves) + len(self.companions)

    @property
    def fullness(self) -> int:
        """Is highest for a checkpoint that holds an optimizer's state, and 0 for bare weights and results."""
        begun = [save.begun for save in self.saves]
        if any(one.framework or one.has_optimizer for one in begun):
            return 2
        return int(any(one.step or one.epoch for one in begun) and not _SIDE_FILE.search(os.path.basename(self.path)))

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(save.path for save in self.saves if save.path))

    @property
    def collective_saves(self) -> list[Save]:
        """Those that a framework can resume from come first."""
        found = (save for save in self.saves if save.begun.is_collective and not save.begun.is_part)
        return sorted(found, key=lambda save: not save.begun.framework)

    @property
    def path(self) -> str:
        """The file or folder that stands for them all."""
        if collective := self.collective_saves:
            return collective[0].path or _common_folder([save.path for save in self.saves if save.begun.is_part])
        folder = _common_folder(self.files)
        # A watcher on one node sees only that node's shard.
        first = os.path.basename(self.files[0])
        has_parts = len(self.files) > 1 or (_SHARD.search(first) and not _OWN_STEP.search(first))
        if has_parts and not self.shares_folder and _NUMBERED_FOLDER.search(os.path.basename(folder)):
            return folder

        def fitness(save: Save) -> tuple[bool, int, bool, bool]:
            name = os.path.basename(save.path)
            has_count = save.begun.step is not None or save.begun.epoch is not None
            return not _SIDE_FILE.search(name), -(save.rank or 0), has_count, any(map(str.isdigit, name))

        return max(self.saves, key=fitness).path


def _common_folder(files: Sequence[str]) -> str:
    """Returns nothing for no files, and for files on several of Windows' drives."""
    try:
        return os.path.commonpath([os.path.dirname(file) for file in files])
    except ValueError:
        return ""


def _series_of(path: str) -> tuple[str, str]:
    """Returns what files such as model_10.pt and model_20.pt of one folder have in common."""
    folder, name = os.path.split(path)
    return folder, re.sub(r"\d+", "", name)


def _moved(path: str, event: events.SaveMoved) -> str:
    return event.target + path[len(event.source) :] if covers(event.source, path) else path


class Saves:
    """The latest groups of a command's saves, oldest first, and the latest job's very first."""

    def __init__(self) -> None:
        self.groups: list[SaveGroup] = []
        self.first: dict[int | None, SaveGroup] = {}
        self.earlier_moves: list[events.SaveMoved] = []  # Of what earlier attempts saved.
        self.changes = 0  # Counts the events that may have completed a checkpoint.

    def begin(self, event: events.SaveBegun, job: int | None, rank: int | None, steps: int) -> None:
        group = next((one for one in reversed(self.groups) if (one.job, one.steps) == (job, steps)), None)
        # Where steps are not counted, only the job's going on divides one checkpoint from the next.
        if group is None or event.pid in group.went_on or (not steps and group.went_on):
            group = SaveGroup(job, steps, event.time, group.turn + 1 if group else 0)
            self._make_room()
            self.groups.append(group)
            self.first = {job: self.first.get(job, group)}
        group.saves = [save for save in group.saves if (save.begun.pid, save.path) != (event.pid, event.path)]
        group.saves.append(Save(event, rank, event.path))
        self._note_shared_folder(group, group.saves[-1])

    def _note_shared_folder(self, group: SaveGroup, save: Save) -> None:
        series = _series_of(save.path)
        for other in self.groups:
            paths = [one.path for one in other.saves if one.begun.pid == save.begun.pid]
            if other is not group and save.path not in paths and series in map(_series_of, paths):
                group.shares_folder = other.shares_folder = True

    def _make_room(self) -> None:
        """Results that are saved more often than checkpoints must not push all of those out."""
        if len(self.groups) < _MAX_GROUPS:
            return
        kept = sorted(self.groups, key=lambda one: one.fullness)[-_MAX_RESUMABLE_GROUPS:]
        index, dropped = next(pair for pair in enumerate(self.groups) if all(pair[1] is not one for one in kept))
        untouched = [one for one in self.groups[:index] if set(dropped.files).isdisjoint(one.files)]
        self.groups = [*untouched, *self.groups[index + 1 :]]

    def add_companion(self, event: events.CompanionWritten) -> None:
        self.changes += 1
        for group, _ in self._of(event.pid)[-1:]:
            if _NUMBERED_FOLDER.search(os.path.basename(os.path.dirname(event.path))):
                group.companions.add(event.path)

    def _of(self, pid: int) -> list[tuple[SaveGroup, Save]]:
        return [(group, save) for group in self.groups for save in group.saves if save.begun.pid == pid]

    def end(self, event: events.SaveEnded) -> None:
        self.changes += 1
        for _, save in [pair for pair in self._of(event.pid) if pair[1].begun.path == event.path][-1:]:
            save.has_ended = True

    def move(self, event: events.SaveMoved) -> None:
        self.changes += 1
        holders = [one for one in self.groups if any(covers(event.source, save.path) for save in one.saves)]
        if not holders:
            self.earlier_moves = [*self.earlier_moves, event][-_MAX_GROUPS:]
        for group in holders:
            moved = [save for save in group.saves if covers(event.source, save.path)]
            group.saves = [save for save in group.saves if save.path != event.target or save in moved]
            for save in moved:
                save.has_ended |= save.begun.is_plain and save.begun.pid == event.pid
                save.path = _moved(save.path, event)
                self._note_shared_folder(group, save)

    def after_moves(self, checkpoint: Checkpoint) -> Checkpoint:
        """Returns where a checkpoint of an earlier attempt now is."""
        for event in self.earlier_moves:
            files = tuple(_moved(file, event) for file in checkpoint.files)
            checkpoint = replace(checkpoint, path=_moved(checkpoint.path, event), files=files)
        return checkpoint

    def settle(self, pid: int) -> None:
        self.changes += 1
        for group, save in self._of(pid):
            group.went_on.add(pid)
            save.has_ended |= save.begun.is_plain

    def is_whole(self, group: SaveGroup, ranks: int) -> bool:
        """Whether every save has ended and none is missing. `ranks` is how many of the job's ranks report to us."""
        if not group.path or not all(save.has_ended for save in group.saves):
            return False
        if group.went_on:
            return True
        # The job ended here, so there may have been more to come. Its earlier checkpoints show how much.
        usual = [one.parts for one in self.groups if one.job == group.job and one.went_on]
        if usual:
            return group.parts >= min(usual)
        return not group.collective_saves or len({save.begun.pid for save in group.collective_saves}) >= ranks


def as_checkpoint(group: SaveGroup, attempt: int, position: Position, *, is_whole: bool) -> Checkpoint:
    begun = [save.begun for save in (*group.collective_saves, *group.saves)]
    path, is_one = group.path, bool(group.collective_saves)  # What a callback saves beside it is no part of it.
    return Checkpoint(
        path=path,
        files=tuple(file for file in group.files if not is_one or covers(path, file)),
        attempt=attempt,
        position=position,
        is_whole=is_whole,
        step=next((one.step for one in begun if one.step is not None), None),
        epoch=next((one.epoch for one in begun if one.epoch is not None), None),
        framework=begun[0].framework,
        keyword=begun[0].keyword,
        turn=group.turn,
        has_optimizer=any(one.has_optimizer for one in begun),
        training=begun[0].training,
    )


def best_for_resuming(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Jobs also save bare weights and results. Where some are plainly meant for resuming, only those count."""
    signs: tuple[Callable[[Checkpoint], object], ...] = (
        lambda one: one.framework,
        lambda one: one.has_optimizer,
        lambda one: one.framework or not _SIDE_FILE.search(os.path.basename(one.path)),
        lambda one: one.step is not None or one.epoch is not None,
    )
    for sign in signs:
        checkpoints = list(filter(sign, checkpoints)) or checkpoints
    return checkpoints


def without_overwritten(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Drops each that a later save has begun to overwrite. One that only shared a copy, such as last.pt, stays."""
    kept: list[Checkpoint] = []
    later: set[str] = set()
    for checkpoint in reversed(checkpoints):
        own = tuple(file for file in checkpoint.files if file not in later)
        is_numbered = checkpoint.path in own and any(map(str.isdigit, os.path.basename(checkpoint.path)))
        if own == checkpoint.files or is_numbered:
            kept.insert(0, replace(checkpoint, files=own))
        later.update(checkpoint.files)
    return kept
