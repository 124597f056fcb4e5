import json
import re
from pathlib import Path

import pytest

from linproj_pipe.io.tsv_json import read_tsv
from linproj_pipe.launch.folders import SNAKEFILE
from tests.studies import Study, run_command

pytestmark = pytest.mark.slow

INJECTION_TEXT = "=1+1<script>alert($x^2$)</script> {a} \"b\" 'c'"


def test_special_characters_in_names_and_paths_are_escaped(tmp_path, monkeypatch):
    directory = tmp_path / "my 'study' \"é\" 日本 $HOME; (1)"
    directory.mkdir()
    monkeypatch.chdir(directory)
    study = Study.write()
    study.table = study.table.rename(columns={"group": INJECTION_TEXT}).replace(
        {"yes": "<b>", "no": "@a"}
    )
    study.settings["analyses"] = {
        "größe": {"phenotype": INJECTION_TEXT, "contrast": ["<b>", "@a"], "covariates": ["age"]}
    }
    study.save_files()
    monkeypatch.chdir(tmp_path)
    run_command("linproj", "run", directory / "study.yaml")

    page = (directory / "results/report.html").read_text()
    text = re.sub(r'"data:[^"]*"', "", page)
    assert "&lt;script&gt;" in text
    assert text.count("<script") == 1
    assert "No brains are drawn" in text
    assert str(tmp_path) not in text
    assert not re.search(r"(?<![\d.])05[012]\d\b|https?:", text)
    (row,) = read_tsv(directory / "results/summary.tsv")
    assert (row["phenotype"], row["contrast"]) == ("'" + INJECTION_TEXT, "'@a - <b>")


def test_workflow_runs_as_snakemake_module(study):
    Path("Snakefile").write_text(
        "from linproj_pipe.config_files import load_settings\n"
        "module linproj:\n"
        f"    snakefile: {str(SNAKEFILE)!r}\n"
        "    config: load_settings('study.yaml')\n"
        "    prefix: 'thickness'\n"
        "use rule * from linproj as linproj_*\n"
        "rule downstream:\n"
        "    input: 'thickness/results/main/summary.json'\n"
        "    output: 'copy.json'\n"
        "    shell: 'cp {input} {output}'\n"
    )
    command = "snakemake", "--rerun-triggers", "mtime", "--cores", "all"
    run_command(*command, "linproj_all")
    assert json.loads(Path("thickness/results/main/summary.json").read_text())["n_subjects"] == 24
    assert "Nothing to be done" in run_command(*command, "linproj_all")
    assert not Path("linproj-work").exists()

    run_command(*command, "downstream")
    study.table.loc[3, "score"] = None
    study.save_files()
    run_command(*command, "downstream")
    assert json.loads(Path("copy.json").read_text())["n_subjects"] == 23
    assert "Nothing to be done" in run_command(*command, "downstream")
