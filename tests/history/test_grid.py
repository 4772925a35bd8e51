"""Steps, several files, faulty values and limits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.errors import HistoryError
from edge_agent.core.times import iso
from tests.history.samples import START, read, refusal, rows, saved, values
from training.history.load import load_history

READINGS = st.lists(st.none() | st.floats(1, 40), min_size=8, max_size=30)


@given(READINGS, st.sampled_from([300, 900, 3600]), st.integers(4, 30))
def test_a_canonical_table_comes_through_exactly_however_it_is_cut(tmp_path_factory, cells, step_s, kept):
    cells = [20.0, *cells][:kept]
    text = rows("temperature", ["" if cell is None else cell for cell in cells], step_s=step_s)
    window = read(tmp_path_factory.getbasetemp(), text)
    assert (window.start, window.step_s, values(window)) == (START, step_s, {"temperature": cells})


@given(st.dictionaries(st.integers(0, 1_500), st.integers(0, 50), min_size=8, max_size=40))
def test_finer_readings_are_averaged_and_entries_summed(tmp_path_factory, entries):
    lines = [f"{iso(START + second)},{20 + count / 10},{count}\n" for second, count in entries.items()]
    window = read(tmp_path_factory.getbasetemp(), "time,temp,entries\n" + "".join(lines), step_s=300)
    for time, temperature, passengers in zip(window.times, *values(window).values(), strict=True):
        counts = [count for second, count in entries.items() if 0 <= START + second - time < 300]
        assert passengers == (sum(counts) if counts else None)
        assert temperature == (pytest.approx(20 + np.mean(counts) / 10) if counts else None)


def test_a_coarse_logger_with_jitter_keeps_its_step(tmp_path):
    stamps = [iso(START + 600 * n + (-1) ** n * 3) for n in range(10)]
    window = read(tmp_path, "time,temp\n" + "".join(f"{stamp},20\n" for stamp in stamps))
    assert (window.start, window.step_s, values(window)) == (START, 600, {"temperature": [20] * 10})


def test_a_step_of_seconds_is_kept_for_a_station_that_has_it(tmp_path):
    text = rows("temperature", [20, 21] * 100, step_s=2)
    assert read(tmp_path, text).step_s == read(tmp_path, text, step_s=2).step_s == 2
    assert values(read(tmp_path, text, step_s=300)) == {"temperature": [20.5, 20.5]}


def test_a_state_recorded_on_change_stands_until_it_is_unavailable(tmp_path):
    changes = {0: 20, 900: 21, 1_400: "unavailable", 2_100: 22}
    lines = [f"sensor.hall_temperature,{state},{iso(START + second)}\n" for second, state in changes.items()]
    window = read(tmp_path, "entity_id,state,last_changed\n" + "".join(lines))
    assert values(window) == {"temperature": [20, 20, 20, 21, 21, None, None, 22]}


def test_files_join_in_time_and_by_channel(tmp_path):
    paths = [
        saved(tmp_path, rows("Temp,entries", [22, 23], [3, 4], start=START + 600), "later.csv"),
        saved(tmp_path, rows("温度,客流", [20, 21, 22], [1, 2, 3]), "earlier.csv"),
        saved(tmp_path, rows("co2", [500, 600]), "co2.csv"),
    ]
    assert values(load_history(paths).window) == {
        "temperature": [20, 21, 22, 23],
        "co2": [500, 600, None, None],
        "passengers": [1, 2, 3, 4],
    }


def test_coarser_counts_are_shared_among_their_steps(tmp_path):
    air = saved(tmp_path, rows("temp", [20] * 8), "air.csv")
    gates = saved(tmp_path, rows("entries", [10, 20, 40, 0], step_s=600), "gates.csv")
    assert values(load_history([air, gates]).window)["passengers"] == [5, 5, 10, 10, 20, 20, 0, 0]


def test_overlapping_files_that_disagree_are_refused(tmp_path):
    paths = [saved(tmp_path, rows("temp", [level] * 6), f"{level}.csv") for level in (20, 25)]
    with pytest.raises(HistoryError, match="disagree on temperature"):
        load_history(paths)


def test_faulty_values_are_blanked_and_counted(tmp_path):
    text = rows("temperature,pm25", [20, 150, "ND", 0, 21], [999.9, -1, "<5", 0, 30])
    history = load_history([saved(tmp_path, text)])
    assert values(history.window) == {
        "temperature": [20, None, None, 0, 21],
        "pm25": [None, None, None, 0, 30],
    }
    assert history.account.dropped["pm25"] == {
        "sentinels": 1,
        "impossible": 1,
        "beyond the sensor's range": 1,
    }


def test_broken_stuck_and_spiking_sensors_are_set_aside(tmp_path, capsys):
    minutes = np.arange(480)
    temperature = np.where(minutes == 7, 60, 20 + minutes % 2 / 10)
    text = rows("temperature,humidity,pm25", temperature, 60 + minutes, [6.4] * 480, step_s=60)
    history = load_history([saved(tmp_path, text)])
    assert history.window["temperature"].max() < 20.1
    assert history.account.dropped["temperature"] == {"spikes": 1}
    assert np.isfinite(history.window["pm25"]).tolist() == [True] * 73 + [False] * 23
    assert not history.window.has("humidity")
    assert "most of humidity is outside" in capsys.readouterr().err


@pytest.mark.parametrize(
    "stray", ["1970-01-01", "2000-01-01", "2038-01-19", "2099-12-31", "0001-01-01", "9999-12-31"]
)
@pytest.mark.parametrize("ending", ["Z", ""])
def test_a_stray_stamp_does_not_stretch_the_grid(tmp_path, capsys, stray, ending):
    window = read(tmp_path, rows("temp", [20] * 6) + f"{stray}T00:00:00{ending},30\n")
    assert values(window) == {"temperature": [20] * 6}
    assert "stray stamps" in capsys.readouterr().err


def test_a_long_gap_is_no_stray(tmp_path):
    earlier = rows("temp", [20] * 200, step_s=3600, start=START - 3 * 365 * 86_400)
    window = read(tmp_path, earlier + rows("temp", [21] * 2_000, step_s=3600))
    assert np.isfinite(window["temperature"]).sum() == 2_200


def test_a_span_of_decades_is_refused(tmp_path):
    earlier = rows("temp", [20] * 200, step_s=3600, start=START - 26 * 365 * 86_400)
    assert "may span 20 years" in refusal(tmp_path, earlier + rows("temp", [21] * 200, step_s=3600))


def test_too_many_steps_are_refused(tmp_path):
    later = rows("temp", [20] * 9, step_s=1, start=START + 200 * 86_400)
    assert "over the limit of 6,000,000" in refusal(
        tmp_path, rows("temp", [20] * 9, step_s=1) + later, step_s=1
    )


def test_too_many_bytes_rows_or_columns_are_refused(tmp_path, monkeypatch):
    with (path := tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(HistoryError, match="1024 MB"):
        load_history([path])
    assert "2000 columns" in refusal(tmp_path, rows("temp" + ",a" * 2_000, *[[20]] * 2_001))
    monkeypatch.setattr("training.tabular.rows.MAX_ROWS", 10)
    assert "limit of 10 rows" in refusal(tmp_path, rows("temp", [20] * 11))
