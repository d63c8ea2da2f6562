"""The test kit. It runs the real binary, and real programs, in a temporary folder.

`Workspace` serves every suite. `support.scenario` adds to it what tests/scenarios needs, and
`support.bench` and `support.harness` what tests/providers needs.
"""

from support.checks import SetupFailed, assert_fields, eventually, require
from support.paths import BINARY, CORPUS, CORPUS_RUNS, CORPUS_SETUPS, ROOT, ground_truth
from support.process import Output, assert_status
from support.workspace import Workspace

__all__ = [
    "BINARY",
    "CORPUS",
    "CORPUS_RUNS",
    "CORPUS_SETUPS",
    "ROOT",
    "Output",
    "SetupFailed",
    "Workspace",
    "assert_fields",
    "assert_status",
    "eventually",
    "ground_truth",
    "require",
]
