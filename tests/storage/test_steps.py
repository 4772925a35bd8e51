"""Steps are stored by the names of their channels."""

import json
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.channels import CHANNELS, Channel
from edge_agent.sensing.intake import MICRO, Batch
from edge_agent.storage.database import Database
from edge_agent.storage.store import Store, read_history
from tests.offline import START, Rig

VALUES = st.dictionaries(st.sampled_from(list(CHANNELS)), st.floats(-1e6, 1e6))


@given(st.lists(VALUES, max_size=20))
def test_steps_with_any_channels_are_read_as_they_were_written(rows):
    with tempfile.TemporaryDirectory() as folder, closing(Database(Path(folder))) as database:
        steps = Store(database).steps
        with database.transaction():
            for index, values in enumerate(rows):
                if values:
                    steps.put("hall", START + 300 * index, values)
        window = steps.window("hall", START + 300 * len(rows), len(rows), 300)
        assert [steps.get("hall", time) for time in window.times.tolist()] == rows
    assert window.series.keys() == set().union(*rows)
    for name in CHANNELS:
        np.testing.assert_array_equal(window[name], [values.get(name, np.nan) for values in rows])


def store_reading(rig, values):
    """Past the parser, which takes its channels at import."""
    now = int(rig.clock.now())
    row = ("hall", now * MICRO, 1, 0, json.dumps(values).encode(), 0)
    rig.gateway.store.readings.add(Batch(rows=[row], steps={("hall", now - now % 300)}))


def test_a_channel_can_be_added_and_taken_away_without_a_migration(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    rig.step({"temperature": 20})
    with monkeypatch.context() as patch:
        patch.setitem(CHANNELS, "floor_temperature", Channel("°C", 0, 60))
        store_reading(rig, {"temperature": 21, "floor_temperature": 14})
        rig.step()
        # This one's step is closed only after the channel has gone.
        store_reading(rig, {"temperature": 22, "floor_temperature": 15})
        supply = read_history(tmp_path / "state", "hall", 300)["floor_temperature"]
        np.testing.assert_array_equal(supply, [np.nan, 14])
    rig.restart()
    rig.step()
    history = read_history(tmp_path / "state", "hall", 300)
    assert {name: values.tolist() for name, values in history.series.items()} == {"temperature": [20, 21, 22]}
