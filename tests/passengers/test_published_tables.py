"""Counts and ridership in the shapes that operators publish."""

import numpy as np
import pytest

from edge_agent.core.errors import HistoryError
from tests.history.samples import START, saved
from training.passengers.flow.counts import load_counts
from training.passengers.ridership.daily import load_daily


def twelve(hour):
    return f"{(hour - 1) % 12 + 1} {'AM' if hour % 24 < 12 else 'PM'}"


@pytest.mark.parametrize(
    ("heading", "hours"),
    [
        (lambda h: f"H{h:02}", range(24)),
        (str, range(24)),
        (lambda h: f"Hour {h + 1}", range(24)),
        (lambda h: f"{h + 1:02}:00", range(24)),
        (lambda h: f"{h:02}:00 Hrs To {h + 1:02}:00 Hrs", range(24)),
        (lambda h: f"{h % 24:02}-{(h + 1) % 24:02}", range(5, 26)),
        (lambda h: f"{h}时", range(5, 24)),
        (lambda h: f"{h:02}:00:00", range(6, 22)),
        (twelve, range(24)),
        (lambda h: f"{twelve(h)[:-3]}-{twelve(h + 1)}", range(4, 25)),
    ],
)
def test_a_row_a_day_and_a_column_an_hour(tmp_path, heading, hours):
    lines = [
        ",".join(
            map(str, [f"2026-07-{13 + day}", name, "Blue", *(base + 24 * day + h for h in hours), 9_999])
        )
        for day in range(2)
        for name, base in (("Alder", 0), ("Birch", 100))
    ]
    header = ",".join(["Business date", "Station", "Line", *map(heading, hours), "Total"])
    window = load_counts(
        saved(tmp_path, "\n".join(["Hourly entries", header, *lines])), timezone="UTC"
    ).window
    assert (window.start, window.step_s, list(window.series)) == (
        START + 3_600 * hours[0],
        3_600,
        ["Alder", "Birch"],
    )
    counted = np.isfinite(window["Birch"])
    assert counted.sum() == 2 * len(hours)
    np.testing.assert_array_equal(window["Birch"][counted], 100 + (window.times[counted] - START) // 3_600)


def test_the_column_of_an_hour_that_the_clocks_skip_is_passed_over(tmp_path):
    text = f"date,{','.join(map(str, range(24)))}\n2026-03-29,5,5,0{',5' * 21}\n"
    assert (
        load_counts(saved(tmp_path, text), timezone="Europe/Paris").window["passengers"].tolist() == [5] * 23
    )


def test_numbered_gates_are_not_taken_for_hours(tmp_path):
    names = ",".join(map(str, range(1, 25)))
    hourly = f"time,{names}\n" + "".join(f"2026-07-13T0{hour}:00Z{',5' * 24}\n" for hour in range(3))
    assert len(load_counts(saved(tmp_path, hourly)).window.series) == 24
    daily = "date,1,2,3,4,5,6,7,8\n" + "".join(f"2026-07-1{day}{',5' * 8}\n" for day in range(3))
    with pytest.raises(HistoryError, match="use edge-train ridership"):
        load_counts(saved(tmp_path, daily), timezone="UTC")


COUNTS = {
    "Alder": [500, 510, 520, 530],
    "Birch": [300, "", 320, 330],
    "Kiosk": [1, 1, "", 1],
    "Total": [9] * 4,
}
BY_ROWS = "date,station,passengers,high\n" + "".join(
    f"2026-04-0{day + 1},{name},{counts[day]},20\n" for day in range(4) for name, counts in COUNTS.items()
)
BY_COLUMNS = f"date,{','.join(COUNTS)},high\n" + "".join(
    f"2026-04-0{day + 1},{','.join(str(counts[day]) for counts in COUNTS.values())},20\n" for day in range(4)
)


@pytest.mark.parametrize("text", [BY_ROWS, BY_COLUMNS], ids=["rows", "columns"])
@pytest.mark.parametrize(
    ("stations", "passengers"),
    [
        (["alder"], [500, 510, 520, 530]),
        (["Alder", "Birch"], [800, np.nan, 840, 860]),
        (["all"], [801, np.nan, 840, 861]),
    ],
)
def test_stations_are_picked_or_added_up(tmp_path, text, stations, passengers):
    daily = load_daily(saved(tmp_path, text), stations=stations)
    np.testing.assert_array_equal(daily.passengers, passengers)
    assert daily.high.tolist() == [20] * 4
