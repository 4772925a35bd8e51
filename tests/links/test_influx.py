import http.server
import json
import threading
import time
from types import SimpleNamespace

import psutil
import pytest

from edge_agent.config import InfluxConfig
from edge_agent.links.influx import Influx, InfluxError, Refused
from edge_agent.links.influx_process import InfluxProcess
from edge_agent.links.points import Points
from edge_agent.storage.outbox import Worth
from tests.offline import Rig
from tests.servers import InfluxDB

NOW_MS = int(time.time()) * 1_000
GOOD = [f"probe value={index}.5 {NOW_MS - index}" for index in range(40)]


def drained(tmp_path, server, lines):
    rig = Rig(tmp_path, server)
    rig.gateway.outbox.put(Worth.RECORD, lines)
    rig.drain()
    return rig


def stored(influxdb):
    return len(influxdb.query("SELECT value FROM probe"))


def set_aside(rig):
    with rig.gateway.store.transaction() as sql:
        return [line.decode() for (line,) in sql.execute("SELECT content FROM set_aside")]


def test_only_bad_points_are_set_aside(tmp_path, influxdb):
    bad = [f'probe value="text" {NOW_MS + 1}', "not line protocol"]
    rig = drained(tmp_path, influxdb, [*GOOD[:9], bad[0], *GOOD[9:], bad[1]])
    assert (stored(influxdb), set_aside(rig), rig.gateway.outbox.backlog()) == (40, bad, 0)
    assert rig.gateway.drops == {"influx_refused": 2}


@pytest.mark.parametrize("kind", [Influx, InfluxProcess])
def test_a_writer_goes_on_after_a_rest(influxdb, kind):
    writer, refused = kind(InfluxConfig(url=influxdb.url, bucket="station")), Refused()
    for lines in (GOOD[:20], GOOD[20:]):
        writer.write("\n".join(lines).encode(), refused)
        writer.rest()
    assert (stored(influxdb), refused.count) == (40, 0)


def test_the_writing_process_ends_at_rest_and_is_replaced_when_killed(influxdb):
    def writers():
        return [each for each in psutil.Process().children() if "influx_process" in " ".join(each.cmdline())]

    writer, refused = InfluxProcess(InfluxConfig(url=influxdb.url, bucket="station")), Refused()
    writer.write("\n".join([*GOOD[:20], "not line protocol"]).encode(), refused)
    assert (stored(influxdb), [line for _, line in refused.lines]) == (20, [b"not line protocol"])
    [child] = writers()
    child.kill()
    with pytest.raises(InfluxError, match="the process that writes to it failed"):
        writer.write(GOOD[20].encode(), refused)
    writer.write("\n".join(GOOD[20:]).encode(), refused)
    writer.rest()
    assert (stored(influxdb), writers()) == (40, [])


def test_points_beyond_retention_are_counted(tmp_path, influxdb):
    influxdb.query("ALTER RETENTION POLICY autogen ON station DURATION 1d SHARD DURATION 1h")
    rig = drained(tmp_path, influxdb, [*GOOD, "probe value=1 1000", "probe value=1 2000"])
    assert (stored(influxdb), rig.gateway.drops, rig.gateway.outbox.backlog()) == (
        40,
        {"influx_refused": 2},
        0,
    )


def test_a_batch_that_is_too_large_is_split(tmp_path):
    with InfluxDB(tmp_path / "influxdb", "max-body-size = 200") as influxdb:
        influxdb.query("CREATE DATABASE station")
        assert not drained(tmp_path, influxdb, GOOD).gateway.drops
        assert stored(influxdb) == 40


@pytest.mark.parametrize(
    ("fault", "status"), [("DROP DATABASE station", 404), ("DROP RETENTION POLICY autogen ON station", 500)]
)
def test_points_are_kept_until_the_database_is_mended(tmp_path, influxdb, fault, status):
    influxdb.query(fault)
    rig = drained(tmp_path, influxdb, GOOD)
    assert f"status {status}" in rig.station_alarms[0]
    influxdb.query("DROP DATABASE station")
    influxdb.query("CREATE DATABASE station")
    assert rig.drain()
    assert (stored(influxdb), rig.station_alarms) == (40, [])


def test_text_fields_stay_text(tmp_path, influxdb):
    drained(
        tmp_path,
        influxdb,
        [Points("s", "z").health(NOW_MS / 1000, {"alarms": 'a "b" \\\nc x=1', "nan": float("nan")})],
    )
    [row] = influxdb.query("SELECT * FROM health")
    assert (row["alarms"], "nan" in row) == ('a "b" \\ c x=1', False)


@pytest.fixture
def other_server():
    """Answers that InfluxDB 1.6 cannot give: those of 2.x, 3.x and a proxy."""
    state = SimpleNamespace(stored=set(), writes=0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            lines = self.rfile.read(int(self.headers["Content-Length"])).decode().split("\n")
            status, body = state.refusal if "bad" in lines or not any(lines) else (204, "")
            state.writes += 1
            state.stored.update(lines if status == 204 else ())
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


@pytest.mark.parametrize(("status", "key"), [(400, "error"), (400, "message"), (422, "message")])
def test_a_batch_refused_whole_loses_only_its_bad_point(tmp_path, other_server, status, key):
    other_server.refusal = (status, json.dumps({key: "parsing failed"}))
    rig = drained(tmp_path, other_server, [*GOOD[:7], "bad", *GOOD[7:]])
    assert (other_server.stored, set_aside(rig)) == (set(GOOD), ["bad"])


@pytest.mark.parametrize(
    "refusal",
    [(400, "<html>proxy</html>"), (200, "<html>login</html>"), (302, ""), (403, "{}"), (429, ""), (503, "")],
)
def test_any_other_answer_keeps_the_points(tmp_path, other_server, refusal):
    other_server.refusal = refusal
    assert drained(tmp_path, other_server, ["bad", *GOOD]).gateway.outbox.backlog() == 41


def test_expired_points_cost_2_7_one_request(tmp_path, other_server):
    said = "partial write: dropped 30 points outside retention policy of duration 1h0m0s - oldest point "
    body = {"message": f"failure writing points to database: {said}{'probe ' * 90} dropped=30"}
    other_server.refusal = (422, json.dumps(body))
    rig = drained(tmp_path, other_server, ["bad", *GOOD])
    assert (other_server.writes, rig.gateway.drops) == (1, {"influx_refused": 30})


def test_the_probe_knows_3_from_a_proxy(other_server):
    influx = Influx(InfluxConfig(url=other_server.url, bucket="station"))
    other_server.refusal = (400, "incoming write was empty")
    influx.probe()
    other_server.refusal = (400, "Bad Request")
    with pytest.raises(InfluxError, match="not InfluxDB's answer"):
        influx.probe()
