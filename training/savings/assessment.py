"""Assessing one system over a span of days: measured if a trial ran in it, and otherwise estimated."""

from datetime import date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from edge_agent.building.parameters import BuildingModel
from edge_agent.config import Config
from edge_agent.control.trial import TrialDay
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import HistoryError
from edge_agent.core.outlook import OutlookSeries
from edge_agent.serving import model_in_service
from edge_agent.storage.outlooks import read_prices
from edge_agent.storage.trials import TrialRecord, commanded_span, read_trials
from training.diagnosis.faults import faulty_spans
from training.history.system import SystemHistory
from training.identification.identify import Identification, identify
from training.savings.estimate import estimate
from training.savings.measured import measure
from training.savings.report import Heading, write_estimate, write_measured
from training.savings.trial_days import scheduled_days

RUN_UP_S = 14 * DAY_S  # of history before the first day, for the building's mass and the fault checks


def assess(site: Config, history: SystemHistory, first: date | None, last: date | None, out: Path) -> str:
    """Write the report of the days from `first` to `last`, both included. Gives its verdict."""
    zone, span, system = ZoneInfo(site.station.timezone), history.span, history.system
    start = max(_midnight(first, zone), span.start) if first else span.start
    end = min(_midnight(last + timedelta(days=1), zone), span.end) if last else span.end
    if start >= end:
        dates = " to ".join(str(_date(each, zone)) for each in (span.start, span.end - 1))
        raise HistoryError(
            f"the history of {system.name} is from {dates}; give --from and --to dates within it"
        )
    trials, day_ahead = read_trials(site.station.state_dir), system.meter.tariff.day_ahead
    prices = read_prices(site.station.state_dir, day_ahead) if day_ahead else None
    days = scheduled_days(trials, system.name, span.start, span.end)
    if days := [day for day in days if (first or date.min) <= day.date <= (last or date.max)]:
        return _measured(
            site, history.between(days[0].start - RUN_UP_S, days[-1].end), trials, days, prices, out
        )
    if commanded := commanded_span(site.station.state_dir, list(system.zones), start, end):
        since, until = (_date(each, zone) for each in commanded)
        remedy = "let the trial run a whole day" if system.is_on_trial else 'measure with mode = "trial"'
        raise HistoryError(
            f"{system.name} took commands from {since} or earlier to {until}, and an estimate needs local "
            f"control; give --from and --to other days, or {remedy}"
        )
    return _estimated(site, history.between(start - RUN_UP_S, end), start, prices, out)


def _measured(
    site: Config,
    history: SystemHistory,
    trials: TrialRecord,
    days: list[TrialDay],
    prices: OutlookSeries | None,
    out: Path,
) -> str:
    model = _building_model(site, history).model
    found = measure(history, trials, days, model, prices, faulty_spans(history, model))
    notes = _notes(history, days[0].start, model, prices)
    if not model:
        notes.append("No building model could be fitted, so only the settling days allow for stored heat.")
    if not found.has_plant_meter:
        part = (
            "The plant's part of it is the building model's." if model else "Shares are of the whole meter."
        )
        notes.append(f"The plant has no meter of its own, so the saving is measured on the station's. {part}")
    heading = Heading(site.station.name, history.system.name, days[0].date, days[-1].date, notes)
    return write_measured(out, heading, found)


def _estimated(
    site: Config, history: SystemHistory, start: int, prices: OutlookSeries | None, out: Path
) -> str:
    system, zone, history = history.system, ZoneInfo(site.station.timezone), history.without_stuck()[0]
    if not all(each.optimiser for each in system.zones.values()):
        raise HistoryError(
            f"{system.name} has optimiser = false, so there is no planner to replay; remove that key"
        )
    identified = _building_model(site, history)
    if not (model := identified.model):
        cause = identified.summary.partition(": ")[2]
        raise HistoryError(f"an estimate needs a building model of {system.name}: {cause}")
    found = estimate(history, model, start, site.station.step_seconds, prices)
    fitted = " to ".join(str(_date(each, zone)) for each in (model.trained_from, model.trained_until))
    notes = [
        *_notes(history, start, model, prices),
        f"It was fitted on the days from {fitted}, and is less sure in other seasons.",
    ]
    if model.validation and model.validation.power_share is None:
        notes.append("It has seen no meter, so the plant's power rests on the nameplates in the config.")
    heading = Heading(
        site.station.name, system.name, _date(start, zone), _date(history.span.end - 1, zone), notes
    )
    return write_estimate(out, heading, found)


def _building_model(site: Config, history: SystemHistory) -> Identification:
    """The one in service, or else one that is fitted for this report alone."""
    if model := model_in_service(site, history.system):
        return Identification(model, "")
    return identify(history.system, history.record(), site.station.name)


def _notes(
    history: SystemHistory, start: int, model: BuildingModel | None, prices: OutlookSeries | None
) -> list[str]:
    tariff = history.system.meter.tariff
    notes = [
        "Money is in the currency of the tariff in the config, and demand charges are prorated to the days "
        "covered."
    ]
    if not tariff.model_fields_set:
        notes = ["The config has no tariff, so a kWh counts as 1 and the costs are in no currency."]
    if tariff.day_ahead and (prices is None or prices.times[0] > start):
        notes.append("Where no day-ahead price was stored, the tariff's own price stands in.")
    return notes + ([f"The building model is {model.version}."] if model else [])


def _midnight(day: date, zone: ZoneInfo) -> int:
    return int(datetime.combine(day, time(), zone).timestamp())


def _date(moment: int, zone: ZoneInfo) -> date:
    return datetime.fromtimestamp(moment, zone).date()
