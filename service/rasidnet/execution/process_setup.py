"""Start-up optimisations with process-wide effects. Never apply them to a user's own process."""

import gc

_START_UP_GC_THRESHOLD = 500_000
_GC_THRESHOLD = 100_000


def defer_garbage_collection() -> None:
    """Postpone the first collection: imports allocate hundreds of thousands of objects and no garbage."""
    gc.set_threshold(_START_UP_GC_THRESHOLD)
    gc.callbacks.append(lambda *_: gc.set_threshold(_GC_THRESHOLD))


def freeze_imported_objects() -> None:
    """Exclude the existing objects from collections, so that forked processes keep sharing their pages."""
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
