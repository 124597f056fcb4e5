"""The views of the built-in meshes, which are drawn once per user."""

import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from linproj_pipe.report.brain import shading, views
from linproj_pipe.surface.anatomy import Anatomy, SourceKind
from linproj_pipe.utils.atomic_files import replace_atomically
from linproj_pipe.utils.hashing import compute_digest, hash_file


def load_views(anatomy: Anatomy, view_names: Sequence[str], width_pixels: int) -> list[views.View]:
    """Return `draw_views` of the meshes. Any other than a built-in one could be a subject's."""
    meshes = anatomy.meshes or {}
    if not meshes or anatomy.sources["meshes"].kind is not SourceKind.BUILT_IN:
        return views.draw_views(meshes, view_names, width_pixels)
    code = [hash_file(str(module.__file__)) for module in (views, shading)]
    versions = [version(name) for name in ("nilearn", "matplotlib", "numpy")]
    key = compute_digest(meshes, list(view_names), width_pixels, code, versions)
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    path = Path(root, "linproj-pipe", f"views-{key}.pickle")
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        cached: list[views.View] = pickle.loads(path.read_bytes())
        return cached
    drawn = views.draw_views(meshes, view_names, width_pixels)
    with suppress(OSError), replace_atomically(path) as temporary_path:  # it may be read-only
        temporary_path.write_bytes(pickle.dumps(drawn))
    return drawn
