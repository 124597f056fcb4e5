"""Atomic file writes: a reader never sees a partly written file."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TEMPORARY_PATTERN = ".linproj-*.partial"


def make_temporary_path(directory: Path) -> Path:
    """Create `directory` if needed, and return an unused path in it."""
    directory.mkdir(parents=True, exist_ok=True)
    return directory / TEMPORARY_PATTERN.replace("*", uuid.uuid4().hex)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    temporary_path = make_temporary_path(path.parent)
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_json_atomically(path: Path, content: Any, indent: int | None = None) -> None:
    """Write `content` to `path` as JSON, through a temporary file."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=indent) + "\n")
