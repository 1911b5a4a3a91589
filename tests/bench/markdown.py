"""Prints results as Markdown, a row at a time so that a long benchmark shows its progress."""

ABSENT = "-"


def section(title: str, method: str) -> None:
    print(f"\n## {title}\n\n{method}", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" + "|--:" * (len(names) - 1) + "|", flush=True)


def row(*cells: str) -> None:
    print("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |", flush=True)


def notes(lines: list[str]) -> None:
    if lines:
        print("\n" + "\n".join(f"- {line}" for line in lines), flush=True)


def number(value: float | None) -> str:
    """Three significant digits, and never an exponent."""
    if value is None:
        return ABSENT
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.001 else f"{value:.4f}"


def milliseconds(seconds: float | None) -> str:
    return ABSENT if seconds is None else number(seconds * 1000)


def ratio(value: float | None, baseline: float) -> str:
    return ABSENT if value is None or not baseline else number(value / baseline) + "×"
