import pytest

from edge_agent.core.times import iso
from tests.agreement import served_beside_replay
from tests.bundles import small_bundle
from tests.synthetic import synthetic_history


@pytest.mark.parametrize("bundle_step_s", [300, 3_600])
def test_served_forecasts_equal_replay_in_the_plan_and_in_influxdb(
    tmp_path, mosquitto, influxdb, bundle_step_s
):
    history = synthetic_history(days=8.3, seed=5, missing=0.02)
    start, bundle = history.end - 30 * 300, small_bundle(bundle_step_s)
    plans, in_plans, in_influxdb = served_beside_replay(tmp_path, mosquitto, influxdb, bundle, history, start)
    assert max(in_plans, in_influxdb) < 1e-3
    assert all(plan["source"].startswith("cascade") for plan in plans)

    fields = "heating_setpoint, cooling_setpoint, ventilation, reason"
    written = influxdb.query(f"SELECT {fields} FROM setpoint WHERE time >= {history.end}s")
    assert [row | {"time": iso(row["time"])} for row in written] == plans[-1]["setpoints"]
    readings = influxdb.query("SELECT co2 FROM reading")
    assert [row["co2"] for row in readings] == [value for value in history["co2"] if value == value]
