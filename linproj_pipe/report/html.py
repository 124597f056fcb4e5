"""Rendering a self-contained HTML page, with escaped text and embedded images."""

import base64
import io
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image

from linproj_pipe.report.text import formatting, labels
from linproj_pipe.report.text.captions import CAPTIONS


def write_page(path: Path, template_name: str, **context: Any) -> None:
    """Write the result of `render_template` to `path`."""
    path.write_text(render_template(template_name, **context), encoding="utf-8")


def render_template(template_name: str, **context: Any) -> str:
    """Render a template from templates/ with the variables in `context`."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "encode_data_uri": cache(_encode_data_uri),
        "format_integer": "{:,.0f}".format,
        "format_number": formatting.format_number,
        "format_percent": formatting.format_percent,
        "format_exact_percent": formatting.format_exact_percent,
        "format_count": formatting.format_count,
        "allow_breaks": _allow_breaks,
        "join_words": formatting.join_words,
        "capitalize_first": labels.capitalize_first,
    }
    environment.globals |= {
        "format_p": formatting.format_p,
        "describe_excluded_features": labels.describe_excluded_features,
        "captions": CAPTIONS,
        "version": version("linproj-pipe"),
    }
    return environment.get_template(template_name).render(context)


def _allow_breaks(text: str) -> Markup:
    """Escape `text`, and let a word that is too long for a column break, after a _ if possible."""

    def split_word(match: re.Match[str]) -> str:
        return "\0".join(re.findall(r".{1,15}_|.{1,16}", match[0]))

    return Markup("<wbr>").join(re.sub(r"\S{26,}", split_word, text).split("\0"))


def _encode_data_uri(path: Path) -> str:
    if path.suffix == ".svg":
        return f"data:image/svg+xml;base64,{base64.b64encode(path.read_bytes()).decode()}"
    # Downsample to screen resolution, which keeps the page small enough to send by email.
    image = Image.open(path)
    image.thumbnail((1050, 1400))
    image.save(buffer := io.BytesIO(), "jpeg", quality=85, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
