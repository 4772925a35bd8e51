"""The billing period's cost and peak so far."""

import json

import pytest

from edge_agent.core.calendar import DAY_S, Calendar
from edge_agent.daemon.running_bill import RunningBill
from tests.offline import START, Rig

TARIFF = 'tariff = { per_kwh = 0.5, billing_day = 16, demand = [{ per_kw = 10, hours = ["12:00-24:00"] }] }'


def test_it_adds_up_over_the_period_and_starts_again_with_the_next(tmp_path):
    rig = Rig(tmp_path, now=START - 10, step_s=900, timezone="UTC", zone=TARIFF)
    kept = RunningBill(rig.config.systems["hall"], Calendar(), rig.gateway.store.steps, 900)
    power_kw, found = [20.0 + step % 2 for step in range(96)], []
    for day, (morning_kw, evening_kw) in enumerate([(90, 40), (30, 60), (30, 30), (25, 24)]):
        power_kw[8], power_kw[80], end = morning_kw, evening_kw, START + (day + 1) * DAY_S
        rig.clock.advance_to(end - 1)
        rig.send(
            json.dumps(
                [{"time": end - DAY_S + 900 * step, "power_kw": kw} for step, kw in enumerate(power_kw)]
            ).encode()
        )
        rig.clock.advance(10)
        rig.tick()
        found.append((sum(power_kw) / 4 * 0.5, kept.fields(end, None)))
        assert kept.fields(end + 1, None) == {}
    assert found[2][1] == pytest.approx(
        {
            "energy_cost": sum(cost for cost, _ in found[:3]),
            "demand_cost": 600,
            "peak_kw": 90,
            "peak_1_kw": 60,
            "cost_per_h": 10.5,
        }
    )
    assert found[3][1] == pytest.approx(
        found[3][1] | {"energy_cost": found[3][0], "peak_kw": 25, "demand_cost": 240}
    )
