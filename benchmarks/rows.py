"""A line of the speed table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    path: str
    result: str
    beside: str = ""

    def __str__(self):
        return f"| {self.path} | {self.result} | {self.beside} |"


HEADER = "| Path | Result | Beside |\n|---|---|---|"
