"""One line per step in the terminal, in place of Snakemake's log."""

import logging
import sys
from pathlib import Path
from typing import Any, TextIO, override

from snakemake_interface_logger_plugins.common import LogEvent

_STEP_MESSAGES = {
    "simulate": "Simulating the demo cohort",
    "plan": "Checking the table and matching the files",
    "ingest": "Reading surfaces, batch {name}",
    "views": "Drawing the mesh",
    "decompose": "Decomposing the cohort",
    "analyse": "Analysing {name}",
    "screen": "Screening phenotypes",
    "rank": "Ranking the screens",
    "figures": "Drawing {name}",
    "quality": "Checking quality",
    "report": "Writing the report",
    "publish": "Publishing the results",
    "validation_sample": "Sampling the cohort for validation",
    "experiment": "Validating: {name}",
    "validation_report": "Writing the validation report",
}
# The parts of the informational messages that a user needs.
_KEPT_MESSAGES = "Nothing to be done", "SLURM jobid", "Report created", "Terminating processes"
# A failed job explains itself, and these would bury that.
_DROPPED_ERRORS = "RuleException", "Exiting because a job", "At least one job did not complete"


class ProgressFilter(logging.Filter):
    """A filter for Snakemake's logger that prints each step as it starts, with a count."""

    def __init__(self) -> None:
        super().__init__()
        self._n_started, self._n_steps = 0, 0

    @override
    def filter(self, record: logging.LogRecord) -> bool:
        fields, message = vars(record), str(record.msg)
        if fields.get("event") == LogEvent.PROGRESS:
            self._n_steps = fields["total"] - 1  # the target itself is no step
        elif fields.get("event") == LogEvent.JOB_INFO and fields["rule_name"] in _STEP_MESSAGES:
            self._n_started += 1
            # The total is unknown until a checkpoint has listed the later steps.
            has_total = self._n_steps >= self._n_started + (fields["rule_name"] != "publish")
            count = f"{self._n_started}/{self._n_steps}" if has_total else self._n_started
            text = _STEP_MESSAGES[fields["rule_name"]].format_map(fields["wildcards"])
            sys.stderr.write(f"[{count}] {text}\n")
        elif fields.get("event") == LogEvent.JOB_ERROR:  # a job that was killed left no message
            return not any(
                path.is_file() and path.stat().st_size for path in map(Path, fields["log"])
            )
        if record.levelno >= logging.WARNING:
            return not any(text in message for text in _DROPPED_ERRORS)
        return any(text in message for text in _KEPT_MESSAGES)


class ProfileNoticeFilter:
    """A stream that drops the line in which Snakemake announces the workflow's own profile."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._is_dropping = stream, False

    def write(self, text: str) -> int:
        # `print` writes the line and its newline separately.
        was_dropping, self._is_dropping = (
            self._is_dropping,
            text.startswith("Using workflow specific"),
        )
        return len(text) if was_dropping or self._is_dropping else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
