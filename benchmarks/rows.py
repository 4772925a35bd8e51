"""A line of the speed table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    path: str
    result: str
    beside: str = ""
    target: str = ""
    met: bool | None = None

    def __str__(self):
        verdict = {None: "", True: "met", False: "MISSED"}[self.met]
        return f"| {self.path} | {self.result} | {self.beside} | {self.target} | {verdict} |"


HEADER = "| Path | Result | Beside | Target | |\n|---|---|---|---|---|"
