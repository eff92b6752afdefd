"""Reports and redirects TCPStore. Launchers, `env://`, `tcp://` and a script's own store all pass through it."""

from __future__ import annotations

from . import channel, environment
from .patching import Call, describe, user_frames, wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

_PARAMETERS = (
    *("self", "host_name", "port", "world_size", "is_master", "timeout"),
    *("wait_for_workers", "multi_tenant", "master_listen_fd", "use_libuv"),
)


def patch(distributed: ModuleType) -> None:
    if distributed.is_available():
        wrap(distributed.TCPStore, "__init__", before=_before, after=_after, failed=_failed, names=_PARAMETERS)


def _before(call: Call) -> None:
    settings = channel.settings()
    for parameter, table in (("host_name", "hosts"), ("port", "ports")):
        found = call.get(parameter)
        replacement = settings.get(table, {}).get(str(found))
        if replacement is not None:
            call.set(parameter, replacement)
            environment.report_override(table, found, replacement)
    if settings.get("classic_store") and "use_libuv" in str(type(call.get("self")).__init__.__doc__):
        call.set("use_libuv", False)
        environment.report_override("classic_store", True, False)
    channel.emit(
        "store-opening",
        host=call.get("host_name"),
        port=call.get("port"),
        serves=bool(call.get("is_master")),
        world_size=call.get("world_size"),
        frames=user_frames(),
    )


def _after(call: Call) -> None:
    channel.emit("store-open", port=getattr(call.get("self"), "port", call.get("port")))


def _failed(call: Call, error: BaseException) -> None:
    channel.emit("store-error", error=describe(error))
