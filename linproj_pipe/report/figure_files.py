"""Saving a figure in the formats of the setting `figures`."""

import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from PIL.Image import Image

from linproj_pipe.config.figure_options import FigureOptions
from linproj_pipe.report.brain.render import BrainFigure
from linproj_pipe.report.plots.style import use_text_style

# Without dates, so that equal results have equal files.
_METADATA = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
_PILLOW_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"compress_type": zlib.Z_RLE},
    "tiff": {"compression": "tiff_lzw"},
}


@use_text_style()
def save_figures(
    directory: Path, figures: Iterable[tuple[str, Figure | BrainFigure]], options: FigureOptions
) -> None:
    """Save brains as PNG and plots as SVG, which the report embeds, and in `options.format`.

    One other thread paints and compresses the brains while Matplotlib draws the next figures.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(1) as pool:
        futures = []
        for name, figure in figures:
            if isinstance(figure, Figure):
                _save_plot(directory, name, figure, {"svg", *options.format}, options)
                continue
            labels = figure.render_labels()
            futures.append(pool.submit(_save_brain, directory, name, figure, labels, options))
            if formats := {*options.format} - _PILLOW_OPTIONS.keys():
                futures[-1].result()
                _save_plot(directory, name, figure.embed_panels(), formats, options)
        for future in futures:
            future.result()


def _save_brain(
    directory: Path, name: str, figure: BrainFigure, image: Image, options: FigureOptions
) -> None:
    figure.paste_panels(image)
    for suffix in {"png", *options.format} & _PILLOW_OPTIONS.keys():
        path = directory / f"{name}.{suffix}"
        image.save(path, None, dpi=(options.dpi, options.dpi), **_PILLOW_OPTIONS[suffix])


def _save_plot(
    directory: Path, name: str, figure: Figure, formats: set[str], options: FigureOptions
) -> None:
    for suffix in sorted(formats):
        extras = (
            {"metadata": _METADATA[suffix]}
            if suffix in _METADATA
            else {"pil_kwargs": dict(_PILLOW_OPTIONS[suffix])}
        )
        figure.savefig(directory / f"{name}.{suffix}", dpi=options.dpi, **extras)
