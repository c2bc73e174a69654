"""Tables for the command line."""

from collections.abc import Iterable, Sequence


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Never wraps or shortens a cell, so that names can be copied and lines searched."""
    lines = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def print_fitted(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """For a terminal. The first column stays whole, and the others wrap if they must."""
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(heading, no_wrap=not index, overflow="fold") for index, heading in enumerate(headings))
    table = Table(*columns, box=None, padding=(0, 1, 0, 0), pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def size(count: int) -> str:
    """Of a file, in decimal units."""
    if count < 1e6:
        return f"{count / 1e3:.0f} kB"
    return f"{count / 1e6:.0f} MB" if count < 1e9 else f"{count / 1e9:.1f} GB"
