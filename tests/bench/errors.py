"""The one error that the benchmarks report to the user."""


class BenchError(Exception):
    """Something could not be measured; the message is one line that names the cause."""
