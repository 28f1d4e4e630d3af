"""What both commands share: results on standard output, all else on standard error, and the exit status."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence

import msgspec

from troika_sim.errors import TroikaError

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Names come from other people's jobs, and must not steer the terminal."""
    return _CONTROLS.sub(" ", text)


def say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def show(text: str = "") -> None:
    print(plain(text))


def show_json(value: object) -> None:
    print(msgspec.json.encode(value).decode())


def show_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A head that starts with > is of a column that is aligned right. Nothing is ever cut short."""
    lines = [
        [head.removeprefix(">") for head in heads],
        *([str(cell).replace("\n", " ") for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, heads, strict=True)
        show(
            "  ".join(
                cell.rjust(width) if head[:1] == ">" else cell.ljust(width) for cell, width, head in cells
            ).rstrip()
        )


def run(app: Callable[[], object]) -> None:
    # Matrices here are small, and a pool of BLAS threads only takes cores from the simulator.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except TroikaError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)
    except OSError as error:
        say(f"error: {error.filename or 'input or output'}: {error.strerror or error}.")
        sys.exit(1)
