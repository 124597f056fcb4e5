"""Support for the Snakefile's `onerror` and `onsuccess` handlers."""

import threading
from pathlib import Path


def read_errors_since(log_directory: Path, start_time: float) -> str:
    """Concatenate the distinct logs written since `start_time`, in seconds since the epoch.

    A log is empty unless its job failed.
    """
    paths = sorted(log_directory.rglob("*.log"))
    recent_paths = [path for path in paths if path.stat().st_mtime >= start_time]
    return "".join(dict.fromkeys(path.read_text(encoding="utf-8") for path in recent_paths))


def cancel_scheduler_timers() -> None:
    """Cancel the timers of Snakemake's job rate limiter, which delay its exit by up to a second."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer) and "scheduler" in thread.function.__module__:
            thread.cancel()
