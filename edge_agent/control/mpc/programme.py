"""A linear programme over blocks of time, solved by HiGHS."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_agent.core.arrays import Flags, Floats, Ints

MAX_ITERATIONS = 5000  # ten times the usual; unlike a time limit, it gives the same answer on any machine
MAX_SECONDS = 0.5
Given = Floats | float


class Unsolved(Exception):
    """The solver found no plan in time."""


@dataclass(frozen=True)
class Variable:
    """One value a block: the sum of its pieces, each with its own bounds and cost."""

    columns: Ints  # shaped (pieces, blocks)


Terms = list[tuple[Variable, Given]]


class Programme:
    def __init__(self, blocks: int) -> None:
        self.blocks = blocks
        self._columns: list[Floats] = []  # low, high and cost of each piece
        self._rows: list[Floats] = []  # low and high
        self._entries: list[tuple[Ints, Ints, Floats]] = []
        self._row_count: int = 0
        self._solution = np.empty(0)

    def variable(self, *pieces: tuple[Given, Given, Given]) -> Variable:
        first = len(self._columns) * self.blocks
        for low, high, cost in pieces:
            piece = np.empty((3, self.blocks))
            piece[0], piece[1], piece[2] = low, high, cost
            self._columns.append(piece)
        return Variable(np.arange(first, len(self._columns) * self.blocks).reshape(-1, self.blocks))

    def balance(
        self,
        state: Variable,
        start: float,
        inertia: Floats,
        terms: Terms,
        equals: Given,
    ) -> None:
        """In each block, inertia × (state − the state before) + the terms = `equals`."""
        rows = self._row_count + np.arange(self.blocks)
        for variable, factor in terms:
            self._add(rows, variable.columns, factor + inertia if variable is state else factor)
        self._add(rows[1:], state.columns[:, :-1], -inertia[1:])
        sides = np.empty((2, self.blocks))
        sides[:] = equals
        sides[:, 0] += inertia[0] * start
        self._close(sides)

    def total(self, terms: Sequence[tuple[Ints, Given]], most: float) -> None:
        """One limit on a weighted sum of pieces over all blocks."""
        for columns, factor in terms:
            self._add(np.full(self.blocks, self._row_count), columns[None], factor)
        self._close(np.array([[-np.inf], [most]]))

    def _add(self, rows: Ints, columns: Ints, factor: Given) -> None:
        pieces = len(columns)
        factors = np.tile(np.zeros(rows.size) + factor, pieces)
        self._entries.append((np.concatenate([rows] * pieces), columns.ravel(), factors))

    def _close(self, sides: Floats) -> None:
        self._rows.append(sides)
        self._row_count += sides.shape[1]

    def solve(self) -> None:
        import highspy  # 10 MB that a zone with no model never needs

        low, high, cost = np.concatenate(self._columns, axis=1)
        row_low, row_high = np.concatenate(self._rows, axis=1)
        rows, columns, factors = (np.concatenate(part) for part in zip(*self._entries, strict=True))
        if not np.isfinite([factors.sum(), cost.sum(), row_high.sum()]).all():
            raise Unsolved("a forecast or a reading is not a number")
        order = np.argsort(columns, kind="stable")
        starts = np.searchsorted(columns[order], np.arange(cost.size))
        solver = highspy.Highs()  # type: ignore[no-untyped-call]
        options: dict[str, str | float] = {
            "output_flag": False,
            "threads": 1,
            "presolve": "off",
            "solver": "simplex",
        }
        for name, value in (
            options | {"simplex_iteration_limit": MAX_ITERATIONS, "time_limit": MAX_SECONDS}
        ).items():
            solver.setOptionValue(name, value)
        solver.addRows(
            row_low.size, row_low, row_high, 0, np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)
        )
        solver.addCols(
            cost.size,
            cost,
            low,
            high,
            order.size,
            starts.astype(np.int32),
            rows[order].astype(np.int32),
            factors[order],
        )
        solver.run()
        if (status := solver.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
            raise Unsolved(solver.modelStatusToString(status).lower())
        self._solution = np.array(solver.getSolution().col_value)

    def at_most(self, variable: Variable) -> Flags:
        """Where a variable of one piece is above zero and at its upper bound."""
        most = self._columns[variable.columns[0, 0] // self.blocks][1]
        return np.asarray(self[variable] > np.maximum(0.99 * most, 1e-6))

    def __getitem__(self, variable: Variable) -> Floats:
        return np.asarray(self._solution[variable.columns].sum(axis=0))
