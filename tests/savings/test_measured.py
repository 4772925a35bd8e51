"""A trial's measurement, on simulated halls whose true saving is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from edge_agent.building.parameters import BuildingModel
from edge_agent.control.trial import Conduct, TrialSettings, draw
from edge_agent.core.alarms import AlarmKind
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import HistoryError
from edge_agent.storage.trials import TrialRecord
from tests.savings.halls import MONDAY, Kind, simulate
from training.diagnosis.faults import FaultySpan
from training.identification.fitting import with_values
from training.identification.priors import outline
from training.savings.measured import measure
from training.savings.switchback import Switchback
from training.savings.trial_days import LeftOut, scheduled_days


@cache
def summer(true_percent=20, core_lag_h=50):
    return next(simulate(Kind(29, core_lag_h), 1, seed=3, days=48, true_percent=true_percent))


def nameplate_model(history):
    shape, priors = outline(history.system, history.record(), None)
    return BuildingModel.model_validate(
        with_values(shape, {key: each.value for key, each in priors.items()}).model_dump()
    )


def with_series(history, **series):
    return replace(history, readings={"hall": history.readings["hall"].with_series(series)})


@pytest.mark.parametrize("true_percent", [0, 8])
def test_nine_intervals_in_ten_hold_the_truth_though_errors_last_for_days(true_percent):
    rng, held, days = np.random.default_rng(true_percent), [], np.arange(72)
    for seed in range(120):
        schedule = list(map(draw(TrialSettings(seed=seed), "UTC", MONDAY).day, days.tolist()))
        agents, settling = np.array([(day.is_agents, day.is_settling) for day in schedule]).T
        weather, drift = (np.convolve(rng.normal(0, 0.5, 75), np.ones(4), "valid") for _ in range(2))
        local = 100 + 20 * weather + 4 * drift
        costs = local * (1 - agents * true_percent / 100)
        found = Switchback(agents, ~settling, days // 6, weather[:, None]).saving_percent(costs, costs)
        held.append(found.low <= true_percent <= found.high)
        assert found.high - found.low < 16  # the weather alone would make it about 25
    assert 0.85 <= np.mean(held) <= 0.97


def test_cold_left_for_local_control_is_credited_to_the_agent():
    trial = summer()
    plain, allowed = (
        measure(trial.history, trial.record, trial.days, model).result
        for model in (None, nameplate_model(trial.history))
    )
    saving, compared = allowed.comparison.energy_cost_saving, allowed.comparison
    assert plain.stored_heat_points is None and allowed.stored_heat_points > 1
    unallowed = plain.comparison.energy_cost_saving.estimate
    assert abs(saving.estimate - trial.true_percent) < abs(unallowed - trial.true_percent) - 1
    assert 100 * (1 - compared.agent.energy_cost / compared.local.energy_cost) == pytest.approx(
        saving.estimate
    )
    assert compared.local.demand_cost > 0 and compared.local.peak_kw > 0


def test_days_are_left_out_by_the_rule_and_then_count_for_nothing():
    trial = summer()
    counting = [day for day in trial.days if not day.is_settling]
    event, override, lapse, silent, faulty, brief = counting[2:26:4]
    seconds = trial.record.seconds | {
        ("hall", event.start): {Conduct.EVENT: 10_800, Conduct.FOLLOWED: DAY_S - 10_800},
        ("hall", override.start): {Conduct.OVERRIDDEN: DAY_S},
        ("hall", lapse.start): {Conduct.FOLLOWED: DAY_S // 2},
        ("hall", brief.start): {Conduct.HELD: 3_600, Conduct.FOLLOWED: DAY_S - 3_600},
    }
    faults = [FaultySpan(faulty.start + 3_600, faulty.end + 3_600, AlarmKind.DAMPER_STUCK, "hall")]
    window, found = trial.history.readings["hall"], []
    for factor in (1, 3):
        power_kw = window["power_kw"].copy()
        for day in (event, override, lapse, faulty):
            power_kw[(window.times >= day.start) & (window.times < day.end)] *= factor
        power_kw[(window.times >= silent.start) & (window.times < silent.start + 4 * 3_600)] = np.nan
        history = with_series(trial.history, power_kw=power_kw)
        found.append(
            measure(history, trial.record._replace(seconds=seconds), trial.days, None, faults=faults)
        )
    causes = dict(zip(trial.days, found[0].left_out, strict=True))
    assert [causes[day] for day in (event, override, lapse, silent, faulty, brief)] == [
        *list(LeftOut)[:5],
        None,
    ]
    assert found[0].result.comparison.energy_cost_saving == found[1].result.comparison.energy_cost_saving
    assert found[0].result.comparison.local == found[1].result.comparison.local


def test_it_says_how_long_a_trial_that_cannot_tell_must_go_on():
    short, faint, clear = (
        measure(each.history, each.record, each.days[:days], None)
        for each, days in ((summer(), 13), (summer(8, core_lag_h=5), 48), (summer(), 48))
    )
    assert (short.result, short.more_days) == (None, 12)
    saving = faint.result.comparison.energy_cost_saving
    assert saving.low < 0 < saving.high and faint.more_days >= 12 and not clear.more_days


def test_a_trial_with_no_meter_says_so():
    trial = summer()
    history = with_series(trial.history, power_kw=np.full(trial.history.span.steps, np.nan))
    with pytest.raises(HistoryError, match="no readings of power_kw"):
        measure(history, trial.record, trial.days, None)


def test_a_second_draw_goes_on_from_the_first_in_pairs_of_its_own():
    first, second = (draw(TrialSettings(seed=days), "UTC", MONDAY + days * DAY_S) for days in (0, 8))
    seconds = {("hall", day.start): {} for day in first.days(MONDAY, MONDAY + 15 * DAY_S)}
    days = scheduled_days(TrialRecord([first, second], seconds), "hall", 0, MONDAY + 30 * DAY_S)
    assert [day.period // 2 for day in days] == [0] * 6 + [1] * 2 + [2] * 6 + [3] * 2
    assert len({day.date for day in days}) == 16 and days[8].is_settling
