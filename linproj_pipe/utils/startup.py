"""Process-wide settings that make imports cheaper. Only entry points may use them."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_GC_THRESHOLD = 100_000


def raise_gc_threshold() -> None:
    """Collect less often, as most objects of a short process come from imports and stay alive."""
    gc.set_threshold(_GC_THRESHOLD)


@contextmanager
def defer_imports(*packages: str) -> Iterator[None]:
    """Make the top-level imports of the modules in `packages` lazy, if they load in this block.

    Every other `lazy import` that the block executes is eager, so it must load none of our modules.
    """
    mode, import_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: (importer or "").partition(".")[0] in packages)
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(import_filter)
