"""Reads the files that `troika plan` takes: a catalogue of machines, and a table of timings."""

import csv
import io
import math
from pathlib import Path

from troika_agent.files import read_text, read_toml
from troika_sim.cluster import MAX_NODES
from troika_sim.errors import InputError
from troika_tuner.search.designs import Catalogue

_MOST_TIMINGS = 10_000
_MOST_GROUPS = 10


def read_catalogue(path: Path) -> Catalogue:
    catalogue = read_toml(path, Catalogue)
    for machine in catalogue.machines:
        if not (machine.cores and machine.memory_mb):
            raise InputError(f"{path}: machine {machine.name} needs cores and memory_mb.")
    if catalogue.least_nodes > min(catalogue.most_nodes, max(catalogue.racks) * catalogue.nodes_per_rack):
        raise InputError(f"{path}: least_nodes is above most_nodes, or above what the racks hold.")
    if len(catalogue.options) > _MOST_GROUPS:
        raise InputError(f"{path}: has more than the limit of {_MOST_GROUPS} groups of options.")
    return catalogue


def read_timings(path: Path) -> dict[int, float]:
    """The mean seconds at each node count, from a CSV file with those two columns."""
    text = read_text(path).strip()
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    heads = [head.strip().lower() for head in next(rows, [])]
    if not {"nodes", "seconds"} <= set(heads):
        raise InputError(f"{path}: its first line must name the columns nodes and seconds.")
    found: dict[int, list[float]] = {}
    for row in (own for own in rows if "".join(own).strip()):
        try:
            if any(cell.strip() for cell in row[len(heads) :]):
                raise ValueError
            nodes, seconds = (float(row[heads.index(name)]) for name in ("nodes", "seconds"))
        except (ValueError, IndexError):
            nodes = seconds = math.nan
        if not (1 <= nodes <= MAX_NODES and nodes.is_integer() and 0 < seconds < 1e9) or rows.line_num > _MOST_TIMINGS:
            raise InputError(
                f"{path}, line {rows.line_num}: needs a whole number of nodes and seconds above zero, such as 8,95.5,"
                f" on at most {_MOST_TIMINGS:,} lines."
            )
        found.setdefault(int(nodes), []).append(seconds)
    if len(found) < 2:
        raise InputError(f"{path}: needs timings at two node counts or more.")
    return {nodes: sum(own) / len(own) for nodes, own in sorted(found.items())}
