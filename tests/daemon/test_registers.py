"""A meter's cumulative register, as the mean power of each step."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from edge_agent.sensing.counters import Total
from edge_agent.sensing.registers import Register, mean_power
from edge_agent.sensing.settings import SensorSettings
from tests.offline import START, Rig

KWH = 'channels.power_kw = { path = "n", total = true }'
NAN = np.nan


def powers(totals, every_s=300, wraps_at=None):
    """The kW of each interval between the totals. None is a lost reading."""
    register, spans = Register(), []
    for index, total in enumerate(totals):
        if total is not None:
            means = register.advance(Total(START + index * every_s, total), wraps_at, lambda _: None)
            spans += [(mean.start, mean.end, mean.kw) for mean in means]
    starts = range(START, START + (len(totals) - 1) * every_s, every_s)
    found = [mean_power(spans, start, start + every_s) for start in starts]
    return pytest.approx([NAN if kw is None else kw for kw in found], nan_ok=True)


def stored(rig, steps, channel="power_kw"):
    rig.clock.advance_to(START + steps * 300 + 500)
    rig.tick()
    return rig.gateway.store.steps.window("hall", START + steps * 300, steps, 300)[channel]


@pytest.mark.parametrize(
    "wrong", [[None, None], [0], [0, 0, 0], [7], [4_000], [5_900], [4_294_967_295], [65_535, 0]]
)
def test_a_total_that_is_lost_or_wrong_for_a_while_makes_no_peak(wrong):
    back = 5_030 + 10 * len(wrong)
    assert powers([5_000, 5_010, 5_020, *wrong, back, back + 10]) == [120] * (4 + len(wrong))


@pytest.mark.parametrize(
    ("totals", "kw"),
    [
        ([500, 510, 520, 4, 14, 24], [120, 120, NAN, 120, 120]),
        ([500, 510, 520, 1_500, 1_510, 1_520], [120, 120, NAN, 120, 120]),
        ([0, 300, 310, 320], [NAN, 120, 120]),
        ([500, 501, 502, 532, 562], [12, 12, 360, 360]),
        ([500, 510, 520, 550, 555], [120, 120, 360, 60]),
        ([500, 500, 500, 530, 560, 560], [0, 0, 360, 360, 0]),
        ([500, 510, 520, 520, 520, 520, 560, 570], [120] * 7),
        ([500, 500, 500, 530, 530, 530, 560, 560], [120] * 6 + [NAN]),
        ([500, 500, 500, 530, *[530] * 6], [120] * 3 + [0] * 6),
        ([*[500] * 15, 620, 620], [0] * 3 + [120] * 12 + [NAN]),
        ([0, 0, 0], [0, 0]),
    ],
    ids=[
        *("reset", "exchanged", "first total wrong", "chiller starts", "short peak", "boiler fires"),
        *(
            "gateway stalls",
            "updated rarely",
            "updated rarely and stops",
            "updated rarely and starts",
            "new and idle",
        ),
    ],
)
def test_what_a_register_means(totals, kw):
    assert powers(totals) == kw


def test_a_gap_of_over_a_day_is_not_bridged():
    assert powers([0, 6, 12, *[None] * 24, 162, 168], 3600) == [6, 6, *[NAN] * 25, 6]


@given(st.lists(st.integers(0, 9), min_size=4, max_size=60), st.sampled_from([None, 50]))
def test_no_energy_is_made_or_lost(rises, wraps_at):
    register, totals = Register(), 21.5 + np.cumsum([0, 5, 5, *rises, 5, 5, 5])
    shown = (totals % wraps_at if wraps_at else totals).tolist()
    readings = (Total(START + 60 * index, total) for index, total in enumerate(shown))
    means = [mean for total in readings for mean in register.advance(total, wraps_at, pytest.fail)]
    assert sum(mean.kwh for mean in means) == pytest.approx(totals[-1] - totals[0])


@settings(max_examples=10)
@given(st.lists(st.integers(1, 5_000), min_size=3, max_size=12), st.integers(0, 2**32))
def test_steps_hold_the_energy_between_readings_at_any_times(tmp_path_factory, gaps, seed):
    rig, times = Rig(tmp_path_factory.mktemp("rig"), extra=KWH), START + 300 + np.cumsum([0, *gaps])
    rises = np.random.default_rng(seed).uniform(100, 190, len(gaps)) * gaps / 3600
    totals = 9_999 + np.cumsum([0, *rises])
    for time, total in zip(times.tolist(), totals.tolist(), strict=True):
        rig.clock.advance_to(time)
        rig.send({"n": total})
        rig.tick()
    steps = int(times[-1] - START) // 300
    found = stored(rig, steps)
    assert found[1:] == pytest.approx(
        np.diff(np.interp(START + 300 * np.arange(1, steps + 1), times, totals)) * 12
    )
    rig.close()


def test_registers_in_one_message_keep_their_units_through_wraps_and_restarts(tmp_path):
    channels = (
        'channels.power_kw = { path = "e", total = true, unit = "Wh", scale = 10, wraps_at = 65536 }\n'
        'channels.plant_kw = { path = "heat", total = true, unit = "GJ" }\n'
        'channels.fuel_kw = { path = "gas", total = true, scale = 10.5 }'
    )
    rig = Rig(tmp_path, extra=channels)
    for index in range(5):
        rig.step({"e": (63_535 + 1_000 * index) % 65_536, "heat": 7 + 0.018 * index, "gas": 9_997 + index})
        rig.restart()
    for channel, kw in {"power_kw": 120, "plant_kw": 60, "fuel_kw": 126}.items():
        assert rig.stored(channel) == pytest.approx([kw] * 5)
    assert rig.drops == {}


def test_a_slow_register_adds_to_a_quick_meter_and_a_message_sent_twice_counts_once(tmp_path):
    quick = '\n[[zones.hall.sensors]]\ntopic = "fans"\nchannels.power_kw = "kw"'
    rig = Rig(tmp_path, extra=f'time = "t"\n{KWH}{quick}')
    for index in range(12):
        for _ in range(0 if index % 3 else 2):
            rig.send({"n": 100 + 10 * index, "t": rig.clock.now() - 10})
        rig.send({"kw": 30}, "fans")
        rig.step()
    assert rig.stored("power_kw") == pytest.approx([150] * 12)


@pytest.mark.parametrize("error_s", [-8 * 3600, 8 * 3600])
def test_a_meter_with_a_wrong_clock_gives_the_same_power(tmp_path, error_s):
    rig = Rig(tmp_path, extra=f'time = "t"\n{KWH}')
    for index in range(10):
        rig.step({"n": 100 + 10 * index, "t": rig.clock.now() + error_s})
    assert rig.stored("power_kw", 288) == pytest.approx([120] * 10)


@pytest.mark.parametrize(
    ("channels", "message"),
    [
        ({"power_kw": {"unit": "kWh"}}, "set total = true"),
        ({"fuel_kw": {"unit": "m³", "total": True}}, "give its kWh as scale"),
        ({"power_kw": {"unit": "kW", "total": True}}, "use one of kwh"),
        ({"co2": {"total": True}}, "can be a total"),
    ],
)
def test_a_mistake_is_named(channels, message):
    with pytest.raises(ValidationError, match=message):
        SensorSettings(topic="meter", channels=channels)


def test_the_manuals_example_loads():
    page = (Path(__file__).parents[2] / "docs/reference/sensors.md").read_text(encoding="utf-8")
    text = re.search(r"## Cumulative registers.*?```toml(.*?)```", page, re.S)[1]
    [entry] = tomllib.loads(text)["zones"]["hall"]["sensors"]
    assert SensorSettings(**entry).wraps_at_kwh("power_kw") == pytest.approx(2**32 / 1000)
