"""Tables, times and counts, as every command writes them."""

import time


def columns(rows: list[tuple[str, ...]], align: str) -> list[str]:
    """`align` is < or >. A cell is never cut to fit."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{cell:{align}{width}}" for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]


def moment(seconds: float) -> str:
    """Within a week, the day's name is enough."""
    return time.strftime("%a %H:%M" if time.time() - seconds < 6 * 86400 else "%Y-%m-%d %H:%M", time.localtime(seconds))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
