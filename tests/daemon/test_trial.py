"""A trial alternates a whole system between the agent and true releases, by a schedule that stays."""

from collections import Counter
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from edge_agent.config import load_config
from edge_agent.control.trial import Conduct, TrialSettings, draw
from edge_agent.core.calendar import DAY_S
from edge_agent.core.errors import ConfigError, UserError
from edge_agent.diagnostics.trial import schedule
from edge_agent.storage.trials import read_trials
from tests.daemon.test_systems import NOON, last, rig_with_model, step
from tests.offline import START, Rig
from tests.operating.test_reload import FIRE, reload
from tests.shared_plant import write_shared_config

TRIAL = 'mode = "trial"'
DAILY = "[trial]\nperiod_days = 1\nsettling_days = 0\n"


@pytest.mark.parametrize("seed", range(12))
def test_sides_share_weekdays_and_seasons_and_days_leave_no_gap(seed):
    settings = TrialSettings(period_days=2 + seed % 4, switch_hour=(22, 2, 0)[seed % 3], seed=seed)
    timezone = ("Europe/Berlin", "America/Santiago", "Asia/Kathmandu", "Australia/Lord_Howe")[seed % 4]
    trial = draw(settings, timezone, START + seed * 31 * DAY_S + 7_000 * seed)
    days = [trial.day(number) for number in range(28 * settings.period_days * 3)]
    assert days[0].start <= trial.drawn_at < days[0].end and days[0].is_settling
    assert len(set(Counter((day.date.weekday(), day.is_agents) for day in days).values())) == 1
    assert all(trial.order[index] != trial.order[index + 1] for index in range(0, len(trial.order), 2))
    for number, (before, day) in enumerate(pairwise(days), 1):
        assert before.end == day.start and day.is_settling == (before.is_agents != day.is_agents)
        assert (trial.number_at(day.start - 1), trial.number_at(day.start)) == (number - 1, number)
        assert datetime.fromtimestamp(day.start + DAY_S // 2, ZoneInfo(timezone)).date() == day.date


def test_each_draw_is_new_unless_it_is_seeded():
    orders = [draw(TrialSettings(seed=seed), "UTC", START).order for seed in (None, None, 5, 5)]
    assert orders[0] != orders[1] and orders[2] == orders[3]


def test_the_schedule_is_kept_through_restarts_and_reloads_and_each_step_is_tallied(tmp_path):
    rig = Rig(tmp_path, step_s=3_600, zone=TRIAL, extra=f"{FIRE}\n{DAILY}")
    with pytest.raises(UserError, match="no trial has been drawn"):
        list(schedule(rig.config, START, 1))
    commanded = {}
    for hour in range(62):
        if hour == 20:
            rig.restart()
        if hour in (30, 32):
            reload(rig, tmp_path, *(TRIAL, 'mode = "shadow"')[:: 1 if hour == 30 else -1])
        rig.send(b"1" if hour == 40 else b"0", "fire")
        report = rig.step({"temperature": 22 + hour % 5 / 10})
        commanded[report.issued_at] = bool(rig.commands[-1]["setpoints"])
        assert "trial gives local control until" in rig.commands[-1]["reason"] or report.command or hour >= 30
    [trial], seconds = read_trials(rig.config.station.state_dir)
    paused = [list(commanded)[hour] for hour in (30, 31, 40)]
    assert commanded == {
        at: trial.day(trial.number_at(at)).is_agents and at not in paused for at in commanded
    }
    assert set(commanded.values()) == {True, False}
    assert seconds["hall", trial.day(1).start] == {Conduct.FOLLOWED: 22 * 3_600}
    assert seconds["hall", trial.day(2).start] == {Conduct.FOLLOWED: 23 * 3_600, Conduct.HELD: 3_600}
    assert sum("(now)" in line for line in schedule(rig.config, int(rig.clock.now()), 2)) == 1

    reload(rig, tmp_path, "period_days = 1", "period_days = 2")
    rig.step()
    first, second = read_trials(rig.config.station.state_dir).trials
    assert (first, second.settings.period_days) == (trial, 2)


@pytest.mark.parametrize("is_agents", [True, False])
def test_shared_plant_goes_with_its_zones(tmp_path, is_agents):
    seed = next(n for n in range(9) if draw(TrialSettings(seed=n), "UTC", NOON).day(0).is_agents == is_agents)
    rig = rig_with_model(tmp_path, hall=TRIAL, deck=f"{TRIAL}\n[trial]\nseed = {seed}")
    rig.tick()
    step(rig)
    places = ("hall", "deck", "main", "cold")
    assert [bool(last(rig, place)["setpoints"]) for place in places] == [is_agents] * 4
    assert rig.reports["hall"].status.planner == ("optimiser" if is_agents else "rule")


def test_a_system_cannot_be_half_on_trial(tmp_path):
    with pytest.raises(ConfigError, match=r"zones\.deck is active and zones\.hall is on trial"):
        load_config(write_shared_config(tmp_path, hall=TRIAL))
