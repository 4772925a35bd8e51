"""`edge-agent explain`: one cycle of a place in plain sentences.

It says what was seen, what was expected, what was commanded, which limit or price decided it, and whether
the plant obeyed. What was commanded comes from the commands that really went out, obedience from the
read-back of the steps after them, and the rest from the cycle's record. It only reads the store, so it is
safe beside the daemon.
"""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial

from edge_agent.config import Config
from edge_agent.control.measurements import READ_BACK_TOLERANCE
from edge_agent.core.channels import CHANNELS, READ_BACK
from edge_agent.core.errors import UserError
from edge_agent.core.times import local_text
from edge_agent.messages import VALID_STEPS
from edge_agent.storage.database import Database
from edge_agent.storage.decisions import DecisionRecord
from edge_agent.storage.migrations import FORMAT, format_of
from edge_agent.storage.store import Store
from edge_agent.supervision.resets import READ_BACK_TOLERANCE_K

WIDTH = 100
TOLERANCES = dict(zip(READ_BACK, READ_BACK_TOLERANCE, strict=True))
_FORMS = {
    "temperature": "{:.1f} °C",
    "humidity": "{:.0f} % humidity",
    "co2": "{:,.0f} ppm of CO2",
    "pm25": "{:.0f} µg/m³ of PM2.5",
    "pm10": "{:.0f} µg/m³ of PM10",
    "occupancy": "{:,.0f} people",
    "passengers": "{:,.0f} entries in the last step",
    "outdoor_temperature": "{:.1f} °C outdoors",
    "outdoor_pm25": "{:.0f} µg/m³ of PM2.5 outdoors",
    "heating_setpoint": "heating to {:.1f} °C",
    "cooling_setpoint": "cooling to {:.1f} °C",
    "ventilation": "{:.0%} fresh air",
    "supply_setpoint": "supply air at {:.1f} °C",
    "chilled_water_setpoint": "chilled water at {:.1f} °C",
}
_RANGES = {"temperature": "{:.1f} to {:.1f}", "co2": "{:,.0f} to {:,.0f}"}  # the forecasts that are told
# A limit is quoted if the planner's reason has one of its words.
_LIMITS = {
    ("CO2", "crowd"): "The CO2 limit was {co2_ppm:,.0f} ppm.",
    ("dust", "dirty"): "The dust limits were {pm25:g} µg/m³ of PM2.5 and {pm10:g} µg/m³ of PM10.",
    ("dry", "dries", "damp"): "The dew point limit was {dew_point_c:g} °C.",
    ("minimum fresh air",): "The minimum of fresh air was {min_ventilation:.0%}.",
    ("rate limit",): "A set-point could move by {rate_k:g} K a step.",
}
_PRICE_WORDS = ("cheap", "storing", "coasting", "peak", "price")


def explanation(config: Config, at: int, places: Sequence[str]) -> str:
    """Without `places`, it is for every zone and all shared plant that has set-points."""
    known = [
        *config.zones,
        *(place for system in config.systems.values() for place in system.commanded_plant),
    ]
    with closing(Database(config.station.state_dir, read_only=True)) as database:
        if not database.path.exists():
            raise UserError(f"{database.path} does not exist; run the agent first")
        with database.transaction() as sql:
            if format_of(sql) < FORMAT:
                raise UserError(f"{database.path} has no decisions yet; start the upgraded agent")
            story = _Story(config, Store(database), at)
            for place in places:
                if place not in known and story.decisions.first_time(place) is None:
                    raise UserError(f"--zone: there is no {place!r}; use one of {', '.join(known)}")
            return "\n\n".join(map(story.of, places or known))


class _Story:
    def __init__(self, config: Config, store: Store, at: int) -> None:
        self._store, self._at, self._step_s = store, at, config.station.step_seconds
        self.decisions = store.decisions
        self._date = partial(local_text, timezone=config.station.timezone)
        self._clock = partial(self._date, form="%H:%M")

    def of(self, place: str) -> str:
        record = self.decisions.last(place, self._at)
        if record is None or self._at - record.time >= VALID_STEPS * self._step_s:
            return f"{place}, {self._date(self._at)}\n{_paragraph([self._no_cycle(place, record)])}"
        commanded, sent = self._commanded(place, record)
        paragraphs = [
            [*self._seen(record), *self._expected(place, record)],
            commanded,
            [*self._decided(record)],
            [self._obeyed(place, record, sent)] if sent else [],
            [f"An alarm stood: {alarm}." for alarm in record.alarms],
        ]
        return "\n".join([f"{place}, {self._date(record.time)}", *map(_paragraph, filter(None, paragraphs))])

    def _no_cycle(self, place: str, last: DecisionRecord | None) -> str:
        if last:
            return (
                f"No cycle had been recorded since {self._date(last.time)}: the agent was stopped, "
                "its cycles failed, or its store could not be written. The plant was on its own control."
            )
        first = self.decisions.first_time(place)
        return (
            f"The oldest cycle that is kept is of {self._date(first)}." if first else "No cycle is recorded."
        )

    def _seen(self, record: DecisionRecord) -> Iterator[str]:
        if record.hours:
            yield f"The agent saw {_listed(record.seen) or 'no fresh reading'}."

    def _expected(self, place: str, record: DecisionRecord) -> Iterator[str]:
        watched = {name: band for name, band in record.expected.items() if name in _RANGES}
        clock = self._clock(record.expected_at)
        if watched:
            bands = [
                f"{_FORMS[name].format(median)} ({_RANGES[name].format(low, high)})"
                for name, (low, median, high) in watched.items()
            ]
            yield f"For {clock} it expected {_joined(bands)}, by the forecast '{record.forecast_source}'."
            came = self._store.steps.get(place, record.expected_at)
            if measured := _listed({name: came[name] for name in watched if name in came}):
                yield f"It turned out to be {measured}."
        if record.expected_passengers:
            yield f"{record.expected_passengers:,.0f} passengers were due by {clock}."

    def _commanded(self, place: str, record: DecisionRecord) -> tuple[list[str], dict[str, float]]:
        """The sentences, and the set-points that stayed in force for the step."""
        planned = _listed(record.setpoints)
        if record.mode == "shadow":
            return [f"It was in shadow mode and sent nothing. It advised {planned or 'no set-point'}."], {}
        if record.mode != "active" or not planned:
            return ["It sent no set-points, so the plant was on its own control."], {}
        sentences, in_force = [], dict[str, float]()
        for sent_at, message in self.decisions.commands(place, record.time, record.time + self._step_s):
            command = json.loads(message)
            if command["setpoints"]:
                sentences.append(f"It commanded {_listed(command['setpoints'])}.")
            elif in_force or not sentences:
                sentences.append(f"At {self._clock(sent_at)} it released the plant: {command['reason']}.")
            in_force = command["setpoints"] or {}
        return sentences or [f"It planned {planned}, but no command went out."], in_force

    def _decided(self, record: DecisionRecord) -> Iterator[str]:
        planner, _, failure = record.planner.partition(": ")
        if record.mode == "released":
            yield f"The reason was: {record.reason}."
            return
        yield f"The {planner}'s reason was: {record.reason}."
        if failure:
            yield f"The optimiser had stood down: {failure}."
        for index, hours in enumerate(record.hours):
            state = "open" if hours.is_open else "closed"
            state = "open because of its people" if record.occupied and not index else state
            band = f"with a band of {hours.band[0]:g} to {hours.band[1]:g} °C"
            when = f"From {self._clock(hours.time)} it was to be" if index else "The zone was"
            yield f"{when} {state}, {band}."
        yield from (f"There was {event}." for event in record.events)
        for words, sentence in _LIMITS.items() if record.limits else ():
            if any(word in record.reason for word in words):
                yield sentence.format(**record.limits)
        if (prices := record.prices) and any(word in record.reason for word in _PRICE_WORDS):
            later = f", against {prices.highest:g} from {self._date(prices.highest_at, form='%a %H:%M')}"
            yield f"A kWh cost {prices.now:g}{later if prices.highest > prices.now else ''}."
            if prices.at_peak and prices.peak_kw:
                yield f"The billing period's peak so far was {prices.peak_kw:,.0f} kW."

    def _obeyed(self, place: str, record: DecisionRecord, sent: Mapping[str, float]) -> str:
        """A step's mean may still hold the value from before the command, so the next step counts too."""
        times = (record.time, record.time + self._step_s)
        steps = [step for time in times if (step := self._store.steps.get(place, time))]
        read = {name: [step[name] for step in steps if name in step] for name in sent if name in CHANNELS}
        nearest = {
            name: min(values, key=lambda value: abs(value - sent[name]))
            for name, values in read.items()
            if values
        }
        if not nearest:
            return "Whether the plant obeyed is not known, since no read-back of that step is stored."
        off = {
            name: value
            for name, value in nearest.items()
            if abs(value - sent[name]) > TOLERANCES.get(name, READ_BACK_TOLERANCE_K)
        }
        if off:
            return f"The plant did not obey: it read back {_listed(off)}."
        exact = all(abs(value - sent[name]) < 0.05 for name, value in nearest.items())
        return f"The plant obeyed{'' if exact else ', to within rounding'}: it read back {_listed(nearest)}."


def _listed(values: Mapping[str, float]) -> str:
    return _joined([_FORMS.get(name, f"{name} {{:g}}").format(value) for name, value in values.items()])


def _joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def _paragraph(sentences: Sequence[str]) -> str:
    return textwrap.fill(" ".join(sentences), WIDTH, initial_indent="- ", subsequent_indent="  ")
