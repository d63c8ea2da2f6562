#!/usr/bin/env python3
"""Measures Backtrail, and its peers beside it. Prints a line of JSON for each measurement.

Everything is on loopback, with default settings. docs/performance.md explains the method.
"""

import argparse

from debugging import measure_findings, measure_long_runs, measure_replay, measure_seal
from gateway import measure_gateway
from heavy import measure_heavy
from nodes import measure_clickhouse, measure_clickhouse_disk
from peers import measure_peers
from reading import measure_large_store
from shapes import measure_traffic
from upkeep import measure_upkeep
from writing import measure_growth, measure_ingest

SECTIONS = {
    "ingest": measure_ingest,
    "peers": measure_peers,
    "growth": measure_growth,
    "large": measure_large_store,
    "traffic": measure_traffic,
    "upkeep": measure_upkeep,
    "heavy": measure_heavy,
    "findings": measure_findings,
    "long": measure_long_runs,
    "replay": measure_replay,
    "seal": measure_seal,
    "gateway": measure_gateway,
    "clickhouse": measure_clickhouse,
    "clickhouse-disk": measure_clickhouse_disk,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)"
    )
    sections = parser.parse_args().sections or list(SECTIONS)

    for name in sections:
        if name not in SECTIONS:
            parser.error(f"no section is named {name!r}; choose from {', '.join(SECTIONS)}")
    for name in sections:
        SECTIONS[name]()


if __name__ == "__main__":
    main()
