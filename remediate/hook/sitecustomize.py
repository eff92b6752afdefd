"""Starts ddp-watch's hook, then runs the sitecustomize that this file shadows.

Every Python that the job starts reads this file, however old, so it keeps to syntax that all of them accept.
"""

import os
import sys

if sys.version_info >= (3, 7):  # noqa: UP036
    try:
        import _ddp_watch_hook

        _ddp_watch_hook.install()
    except Exception:
        pass  # The job matters more than the hook.

    from importlib.machinery import PathFinder

    # Nested watchers may each add a copy of this folder.
    _others = [entry for entry in sys.path if not os.path.isdir(os.path.join(entry, "_ddp_watch_hook"))]
    _shadowed = PathFinder.find_spec("sitecustomize", _others)
    if _shadowed is not None and _shadowed.loader is not None:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module_from_spec(_shadowed)
        _shadowed.loader.exec_module(sys.modules["sitecustomize"])
