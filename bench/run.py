#!/usr/bin/env python3
"""Measures Backtrail, and its peers beside it. Prints a line of JSON for each measurement.

    run.py [ingest] [peers] [growth] [large] [search] [findings] [long] [replay]

With no argument it runs them all. Everything is on loopback, with default settings.
"""

import sys

from debugging import findings, long, replay
from peers import peers
from reading import large, search
from writing import growth, ingest

SECTIONS = {section.__name__: section for section in (ingest, peers, growth, large, search, findings, long, replay)}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(SECTIONS):
        raise SystemExit(__doc__)
    for chosen in sys.argv[1:] or SECTIONS:
        SECTIONS[chosen]()
