"""A linear programme over the stages of a horizon, built from nonlinear equations and solved by HiGHS.

Each variable has a nominal value in every stage. Arithmetic on variables gives an `Affine`, which is the
tangent of the result at those values:

    f(x) ≈ f(x₀) + Σ ∂f/∂xᵢ · (xᵢ − x₀ᵢ)

So the optimiser calls the same equations as the simulator, and nobody differentiates by hand.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edge_agent.core.arrays import Flags, Floats, Ints, Quantity

MAX_ITERATIONS_PER_ROW = 25  # ten times the usual; unlike a time limit, it is the same on any machine
MAX_REPEATED_TERMS = 4
# The nominal trajectory is a mean of solutions, so it lies near bounds that each of them touches.
NEAR_BOUND = 0.25  # of the range between two bounds
NEGLIGIBLE = 1e-7  # rounding left by terms that cancel, which would only trouble the solver


class Unsolved(Exception):
    """There is no plan this cycle. The message says why."""


class Piece(NamedTuple):
    """One column a stage. A variable is the sum of its pieces, so its cost can be piecewise linear."""

    low: Quantity
    high: Quantity
    cost: Quantity = 0.0


@dataclass(frozen=True, eq=False)
class _Source:
    """The columns that an `Affine` has a slope for."""

    columns: Ints  # (pieces, stages)
    nominal: Floats  # (stages,)


# For each operation, the partial derivatives by its arguments.
_DERIVATIVES: dict[np.ufunc, Callable[..., tuple[Quantity, ...]]] = {
    np.add: lambda a, b: (1.0, 1.0),
    np.subtract: lambda a, b: (1.0, -1.0),
    np.multiply: lambda a, b: (b, a),
    np.divide: lambda a, b: (1 / b, -a / (b * b)),
    np.maximum: lambda a, b: (a > b, a <= b),
    np.minimum: lambda a, b: (a < b, a >= b),
    np.exp: lambda a: (np.exp(a),),
    np.sqrt: lambda a: (0.5 / np.sqrt(a),),
}


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[["Affine", Quantity], "Affine"]:
    if reflected:
        return lambda self, other: _applied(ufunc, other, self)
    return lambda self, other: _applied(ufunc, self, other)


class Affine:
    """One value a stage: its nominal value, and its slope by each variable."""

    __slots__ = ("nominal", "slopes")
    __add__, __radd__ = _operator(np.add), _operator(np.add, reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, reflected=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, reflected=True)

    def __init__(self, nominal: Floats, slopes: dict[_Source, Quantity]) -> None:
        self.nominal, self.slopes = nominal, slopes

    def __neg__(self) -> "Affine":
        return _applied(np.multiply, self, -1.0)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> "Affine":
        return _applied(ufunc, *arguments)

    def damped(self, share: Quantity) -> "Affine":
        """The same nominal value with `share` of each slope. At 0 the optimiser sees a constant."""
        return Affine(self.nominal, {source: slope * share for source, slope in self.slopes.items()})

    def previous(self, start: float) -> "Affine":
        """The value one stage earlier. Before the first stage it is the constant `start`."""
        later = np.arange(self.nominal.size) > 0
        before = np.maximum(np.arange(self.nominal.size) - 1, 0)
        slopes = {
            _Source(source.columns[:, before], source.nominal[before]): (slope + np.zeros(later.size))[before]
            * later
            for source, slope in self.slopes.items()
        }
        return Affine(np.where(later, self.nominal[before], start), slopes)


def _applied(ufunc: np.ufunc, *arguments: Quantity) -> Affine:
    """The chain rule."""
    values = [each.nominal if type(each) is Affine else each for each in arguments]
    slopes: dict[_Source, Quantity] = {}
    for argument, derivative in zip(arguments, _DERIVATIVES[ufunc](*values), strict=True):
        if type(argument) is Affine:
            unchanged = type(derivative) is float and derivative == 1
            for source, slope in argument.slopes.items():
                chained = slope if unchanged else slope * derivative
                slopes[source] = slopes[source] + chained if source in slopes else chained
    return Affine(ufunc(*values), slopes)


def nominal_of(quantity: Quantity) -> Quantity:
    return quantity.nominal if isinstance(quantity, Affine) else quantity


def _places(guess: Floats, low: Floats, high: Floats) -> list[int]:
    """Where each column or row starts: 0 at its lower bound, 1 at its upper bound, or 2 between them."""
    width = high - low
    margin = NEGLIGIBLE + NEAR_BOUND * np.where(np.isfinite(width), width, 0)
    at_low, at_high = (guess <= low + margin) | (width == 0), guess >= high - margin
    places: list[int] = np.where(at_low, 0, np.where(at_high, 1, 2)).tolist()
    return places


class Programme:
    def __init__(self, stages: int) -> None:
        self.stages = stages
        self._pieces: list[Floats] = []  # each (4, columns): low, high, cost, and a first guess
        self._column_count = 0
        self._costs: list[Affine] = []
        self._sides: list[Floats] = []  # each (2, rows): low and high
        self._entries: list[tuple[Ints, Ints, Floats]] = []  # rows, columns and factors
        self._row_count = 0
        self._solution = self._highs = np.empty(0)

    def variable(self, nominal: Quantity, *pieces: Piece) -> Affine:
        values = nominal + np.zeros(self.stages)
        return Affine(values, {_Source(self._columns(pieces, values), values): 1.0})

    def shared(self, expression: Quantity) -> Quantity:
        """For a sum that many rows will use. A variable stands for a long one, which keeps them sparse."""
        if not isinstance(expression, Affine) or len(expression.slopes) <= MAX_REPEATED_TERMS:
            return expression
        variable = self.variable(expression.nominal, Piece(-np.inf, np.inf))
        self.require(variable - expression)
        return variable

    def scalar(self, *pieces: Piece) -> Affine:
        """A variable with the same value in every stage."""
        zeros = np.zeros(self.stages)
        return Affine(
            zeros, {_Source(self._columns(pieces, zeros[:1]).repeat(self.stages, axis=1), zeros): 1.0}
        )

    def _columns(self, pieces: Sequence[Piece], nominal: Floats) -> Ints:
        """The first guess fills the pieces in their order, up to the nominal value."""
        first, left = self._column_count, nominal
        for piece in pieces:
            table = np.empty((4, nominal.size))
            table[0], table[1], table[2] = piece
            table[3] = np.minimum(np.maximum(left, table[0]), table[1])
            left = left - table[3]
            self._pieces.append(table)
        self._column_count += len(pieces) * nominal.size
        return np.arange(first, self._column_count).reshape(-1, nominal.size)

    @staticmethod
    def weighted_pieces(variable: Affine, weights: Floats) -> Affine:
        """Σ weight · piece, with `weights` shaped (pieces, stages). Its nominal value is 0."""
        [source] = variable.slopes
        zeros = np.zeros(source.nominal.size)
        return Affine(
            zeros,
            {
                _Source(columns[None], zeros): weight
                for columns, weight in zip(source.columns, weights, strict=True)
            },
        )

    def minimise(self, cost: Affine) -> None:
        """Add each stage's cost to the objective."""
        self._costs.append(cost)

    def require(
        self, expression: Affine, low: Quantity = 0.0, high: Quantity = 0.0, where: Flags | None = None
    ) -> None:
        """low ≤ expression ≤ high, in every stage or in those that `where` picks."""
        stages = slice(None) if where is None else np.flatnonzero(where)
        constant = expression.nominal
        rows = self._row_count + np.arange(constant[stages].size)
        for source, slope in expression.slopes.items():
            factors = slope + np.zeros(self.stages)
            constant = constant - factors * source.nominal
            self._entries += [(rows, columns[stages], factors[stages]) for columns in source.columns]
        self._sides.append(np.array([low - constant, high - constant])[:, stages])
        self._row_count += rows.size

    def solve(self) -> None:
        """Raises Unsolved."""
        import highspy  # 10 MB that a station with no model never needs

        low, high, cost, guess = np.concatenate(self._pieces, axis=1)
        for expression in self._costs:
            for source, slope in expression.slopes.items():
                np.add.at(cost, source.columns, slope + np.zeros(source.columns.shape))
        row_low, row_high = np.concatenate(self._sides, axis=1)
        starts, rows, factors = self._matrix(cost.size)
        if np.isnan([factors.sum(), cost.sum(), np.abs(row_high).sum(), np.abs(high).sum()]).any():
            raise Unsolved("a forecast or a reading is not a number")
        solver = highspy.Highs()  # type: ignore[no-untyped-call]
        options: dict[str, str | float] = {
            "output_flag": False,
            "threads": 1,
            "presolve": "off",
            "solver": "simplex",
            "simplex_dual_edge_weight_strategy": 1,  # Devex, whose iterations are cheaper
            "simplex_iteration_limit": MAX_ITERATIONS_PER_ROW * self._row_count,
        }
        for name, value in options.items():
            solver.setOptionValue(name, value)
        no_entries = np.empty(0, np.int32)
        solver.addRows(row_low.size, row_low, row_high, 0, no_entries, no_entries, np.empty(0))
        solver.addCols(cost.size, cost, low, high, factors.size, starts, rows, factors)
        # Starting at the nominal trajectory saves most iterations. HiGHS mends a basis that is not one.
        basis, status = highspy.HighsBasis(), highspy.HighsBasisStatus
        statuses = status.kLower, status.kUpper, status.kBasic
        terms = factors * guess.repeat(np.diff(starts, append=rows.size))
        row_guess = np.bincount(rows, terms, row_low.size).astype(float)
        basis.col_status = [statuses[place] for place in _places(guess, low, high)]
        basis.row_status = [statuses[place] for place in _places(row_guess, row_low, row_high)]
        basis.alien = True
        solver.setBasis(basis)
        solver.run()
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:  # that basis may be ill-conditioned
            solver.clearSolver()
            solver.run()
        if (outcome := solver.getModelStatus()) != highspy.HighsModelStatus.kOptimal:
            raise Unsolved(solver.modelStatusToString(outcome).lower())
        self._solution, self._highs = np.array(solver.getSolution().col_value), high

    def _matrix(self, column_count: int) -> tuple[np.ndarray, np.ndarray, Floats]:
        """Compressed by column, with the entries of one cell added up and zeros left out."""
        rows, columns, factors = (np.concatenate(part) for part in zip(*self._entries, strict=True))
        cells, index = np.unique(columns * self._row_count + rows, return_inverse=True)
        sums = np.bincount(index, factors)
        kept = np.abs(sums) > NEGLIGIBLE
        cells, sums = cells[kept], sums[kept]
        starts = np.searchsorted(cells // self._row_count, np.arange(column_count))
        return starts.astype(np.int32), (cells % self._row_count).astype(np.int32), sums.astype(float)

    def value(self, expression: Quantity) -> Floats:
        """At the solution."""
        total = nominal_of(expression) + np.zeros(self.stages)
        for source, slope in expression.slopes.items() if isinstance(expression, Affine) else ():
            total = total + slope * (self._solution[source.columns].sum(axis=0) - source.nominal)
        return np.asarray(total)

    def saturated(self, variable: Affine) -> Flags:
        """Where a variable of one piece is above zero and at its upper bound."""
        [source] = variable.slopes
        high = self._highs[source.columns[0]]
        return np.asarray(self.value(variable) > np.maximum(0.99 * high, 1e-6))
