"""Real Mosquitto and InfluxDB on free loopback ports, for tests and benchmarks."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what="the condition", timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


def program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert found, f"{name} is not installed; `make test` installs it"
    return found


class Server:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.process = folder, free_port(), None

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        wait_for(self.listening, self.command[0])
        return self

    def listening(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Mosquitto(Server):
    def __init__(self, folder, settings="allow_anonymous true"):
        super().__init__(folder)
        user = "user root" if os.geteuid() == 0 else ""
        (folder / "conf").write_text(
            f"{user}\npersistence true\npersistence_location {folder}/\nmax_queued_messages 1000000\n"
            f"set_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )
        self.command = [program("mosquitto"), "-c", str(folder / "conf")]
        self.url = f"mqtt://127.0.0.1:{self.port}"


class InfluxDB(Server):
    def __init__(self, folder, http=""):
        super().__init__(folder)
        (folder / "conf").write_text(
            f'reporting-enabled = false\nbind-address = "127.0.0.1:{free_port()}"\n'
            f'[meta]\ndir = "{folder}/meta"\n[monitor]\nstore-enabled = false\n'
            f'[data]\ndir = "{folder}/data"\nwal-dir = "{folder}/wal"\nquery-log-enabled = false\n'
            f'[http]\nbind-address = "127.0.0.1:{self.port}"\nlog-enabled = false\n{http}\n'
        )
        self.command = [program("influxd"), "run", "-config", str(folder / "conf")]
        self.url = f"http://127.0.0.1:{self.port}"

    def query(self, text, database="station"):
        """Rows as dicts, tags included, with times in Unix seconds."""
        form = urllib.parse.urlencode({"q": text, "db": database, "epoch": "s"}).encode()
        with urllib.request.urlopen(f"{self.url}/query", form, timeout=60) as response:
            (result,) = json.load(response)["results"]
        assert "error" not in result, result
        return [
            series.get("tags", {}) | dict(zip(series["columns"], row, strict=True))
            for series in result.get("series", [])
            for row in series.get("values", [])
        ]


@contextmanager
def both_servers(broker_settings="allow_anonymous true"):
    """A scratch folder, a broker, and InfluxDB with its database."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with (
            Mosquitto(folder / "mosquitto", broker_settings) as broker,
            InfluxDB(folder / "influxdb") as influxdb,
        ):
            influxdb.query("CREATE DATABASE station")
            yield folder, broker, influxdb
