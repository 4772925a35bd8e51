"""What the store keeps when `step_seconds` changes, and when the date is wrong."""

import pytest

from edge_agent.daemon import housekeeping
from edge_agent.storage.store import read_history
from tests.offline import START, Rig

DAY_S = 86_400


@pytest.fixture(autouse=True)
def prune_at_every_cycle(monkeypatch):
    monkeypatch.setattr(housekeeping, "PRUNE_EVERY_CYCLES", 1)


def with_step(rig, step_s, **config):
    rig.close()
    return Rig(rig.config.station.state_dir.parent, now=rig.clock.now(), step_s=step_s, **config)


def fill(rig, days, until=START):
    """Steps as an earlier run left them, with one raw reading a day."""
    times = range(until - days * DAY_S, until, rig.step_s)
    with rig.gateway.store.transaction() as sql:
        for time in times:
            rig.gateway.store.steps.put("hall", time, {"temperature": 21})
        sql.executemany(
            "INSERT INTO readings VALUES ('hall', ?, 1, 0, '{\"temperature\": 21}', 0)",
            [((time + DAY_S // 2) * 10**6,) for time in times if time % DAY_S == 0],
        )


def days_kept(rig):
    """Of steps and of raw readings, before the start."""
    with rig.gateway.store.transaction() as sql:
        [oldest] = sql.execute("SELECT min(time) FROM steps").fetchone()
        [raw] = sql.execute("SELECT count(*) FROM readings WHERE time_us < ?", [START * 10**6]).fetchone()
    return round((START - oldest) / DAY_S), raw


@pytest.mark.parametrize(("old_s", "new_s"), [(300, 900), (300, 3_600), (900, 300)])
def test_the_same_days_are_kept_whatever_the_step_was(tmp_path, old_s, new_s):
    rig = Rig(tmp_path, step_s=old_s)
    fill(rig, 70)
    rig = with_step(rig, new_s, station="history_days = 60")
    rig.step({"temperature": 21})
    assert days_kept(rig) == (60, 30)


@pytest.mark.parametrize("wrong_by_s", [10**9, -(10**8)])
def test_a_wrong_date_evicts_nothing(tmp_path, wrong_by_s):
    rig = Rig(tmp_path, now=START + wrong_by_s, station="history_days = 35")
    fill(rig, 29)
    for _ in range(3):
        rig.step({"temperature": 21})
    assert (
        rig.gateway.store.steps.window("hall", START, 29 * 288, 300)["temperature"].tolist()
        == [21] * 29 * 288
    )
    assert days_kept(rig)[1] >= 29


def test_a_month_under_a_future_date_does_not_bar_new_steps(tmp_path):
    future = START + 4_000 * DAY_S
    rig = Rig(tmp_path, now=future + 10)
    fill(rig, 32, future)
    rig.step({"temperature": 21})
    rig.clock.origin = START + 10
    rig.step({"temperature": 22})
    assert rig.stored() == [22]


@pytest.mark.parametrize(("old_s", "new_s"), [(900, 300), (300, 900), (900, 600), (600, 900)])
def test_counts_keep_their_rate_across_a_change_of_step(tmp_path, old_s, new_s):
    def run(rig, seconds):
        for _ in range(seconds // 300):
            rig.send({"temperature": 21, "passengers": 100})
            rig.clock.advance(300 - rig.step_s)
            rig.step()

    rig = Rig(tmp_path, step_s=old_s)
    run(rig, 3_900)
    rig = with_step(rig, new_s)
    run(rig, 3_300)
    rig.send({"temperature": 21, "time": START + 400})  # a late one, among the steps of the old length
    rig.step()
    history = read_history(tmp_path / "state", "hall", new_s)
    assert history["passengers"].tolist() == pytest.approx([new_s / 3] * (7_200 // new_s))
    assert history["temperature"].tolist() == pytest.approx([21] * (7_200 // new_s))
