"""Fast checks that an object is still like one seen before, and the reason when it is not.

root = RootGuardManager()
root.add_type_match_guard(np.ndarray)
root.getattr_manager("shape").getitem_manager(1).add_equals_match_guard(64)
root.check(x)
root.check_verbose(x).reason
"""

from customop.runtime.native import (
    GetAttrGuardAccessor,
    GetItemGuardAccessor,
    GuardAccessor,
    GuardDebugInfo,
    GuardManager,
    LeafGuard,
    RootGuardManager,
)

__all__ = [
    "GetAttrGuardAccessor",
    "GetItemGuardAccessor",
    "GuardAccessor",
    "GuardDebugInfo",
    "GuardManager",
    "LeafGuard",
    "RootGuardManager",
]
