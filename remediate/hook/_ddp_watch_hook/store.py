"""Reports and redirects TCPStore. Launchers, `env://`, `tcp://` and a script's own store all pass through it."""

from __future__ import annotations

from . import channel, environment, events, progress
from .patching import Call, describe, user_frames, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Mapping

_PARAMETERS = (
    *("self", "host_name", "port", "world_size", "is_master", "timeout"),
    *("wait_for_workers", "multi_tenant", "master_listen_fd", "use_libuv"),
)


def patch(distributed: ModuleType) -> None:
    if distributed.is_available():
        wrap(distributed.TCPStore, "__init__", before=_before, after=_after, failed=_failed, names=_PARAMETERS)


def _before(call: Call) -> None:
    settings = channel.settings()
    _replace(call, "host_name", "hosts", settings.get("hosts", {}))
    _replace(call, "port", "ports", settings.get("ports", {}))
    if settings.get("classic_store") and "use_libuv" in str(type(call.get("self")).__init__.__doc__):
        call.set("use_libuv", False)
        environment.report_override("classic_store", True, False)
    channel.emit(
        events.StoreOpening(
            address=str(call.get("host_name")),
            port=_port_of(call),
            serves=bool(call.get("is_master")),
            world_size=call.get("world_size"),
            frames=user_frames(),
            **progress.describe_program(),
        )
    )


def _replace(call: Call, parameter: str, setting: str, replacements: Mapping[str, object]) -> None:
    found = call.get(parameter)
    if str(found) in replacements:
        call.set(parameter, replacements[str(found)])
        environment.report_override(setting, found, call.get(parameter))


def _port_of(call: Call) -> int:
    """Returns 0 for a port that is no number, which torch is about to refuse."""
    try:
        return int(call.get("port"))
    except (TypeError, ValueError):
        return 0


def _after(call: Call) -> None:
    channel.emit(events.StoreOpened(port=getattr(call.get("self"), "port", _port_of(call))))


def _failed(call: Call, error: BaseException) -> None:
    channel.emit(events.StoreFailed(error=describe(error)))
