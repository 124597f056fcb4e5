"""The code of docs/tutorial.md, run in its order."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.studies import BIN_DIRECTORY, REPOSITORY_ROOT, read_brain_panels


@pytest.mark.slow
def test_tutorial_leads_to_its_figure(tmp_path):
    text = (REPOSITORY_ROOT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)
    environment = os.environ | {"PATH": f"{BIN_DIRECTORY}:{os.environ['PATH']}"}
    output = ""
    for language, command in (("sh", ("bash", "-ec")), ("python", (sys.executable, "-c"))):
        code = "".join(code for name, code in blocks if name == language)
        process = subprocess.run(
            [*command, code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr
        output += process.stdout + process.stderr
    for language, expected in blocks:
        assert language != "text" or " ".join(expected.split()) in " ".join(output.split())
    pixels = read_brain_panels(tmp_path / "figure.png")
    columns = np.nonzero(pixels[..., 2] - pixels[..., 0] > 40)[1]
    assert 0 < columns.max() < pixels.shape[1] / 2
