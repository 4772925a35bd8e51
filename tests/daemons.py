"""The real `edge-agent` as a child process, and an MQTT client to talk to it."""

import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from collections import defaultdict
from contextlib import suppress

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.servers import wait_for

PLAN, COMMAND, STATUS = "stations/qinghe/hall/plan", "stations/qinghe/hall/command", "stations/qinghe/status"
EVENTS = "stations/qinghe/events"


def write_config(
    folder,
    broker,
    influxdb=None,
    *,
    step_s=1,
    timezone="Asia/Shanghai",
    station="",
    mqtt="",
    zone="",
    extra="",
):
    """Station qinghe, with zone hall on sensors/hall. The text arguments are lines for those tables."""
    influx = f'[influxdb]\nurl = "{influxdb.url}"\nbucket = "station"' if influxdb else ""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "station.toml"
    path.write_text(
        f'[station]\nname = "qinghe"\ntimezone = "{timezone}"\nstate_dir = "state"\n'
        f'step_seconds = {step_s}\n{station}\n[mqtt]\nurl = "{broker.url}"\n{mqtt}\n{influx}\n'
        f'[zones.hall]\n{zone}\n[[zones.hall.sensors]]\ntopic = "sensors/hall"\n{extra}\n',
        encoding="utf-8",
    )
    return path


def edge_agent(*arguments, env=None):
    command = [sys.executable, "-m", "edge_agent", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=120)


class Agent:
    """`start` returns once the daemon has told systemd that it is ready."""

    def __init__(self, config, env=None, python=sys.executable):
        self.config, self._env, self._python = config, env or {}, python
        self.process, self._notices, self._systemd = None, [], None

    def start(self):
        self._close()
        address = f"station-edge-test-{uuid.uuid4().hex}"
        self._systemd, self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), []
        self._systemd.bind(f"\0{address}")
        self._systemd.setblocking(False)
        with self.config.with_suffix(".log").open("a") as log:
            self.process = subprocess.Popen(
                [self._python, "-m", "edge_agent", "run", "--config", self.config],
                stderr=log,
                cwd=self.config.parent,
                env=os.environ | {"NOTIFY_SOCKET": f"@{address}"} | self._env,
            )
        wait_for(lambda: "READY=1" in self.notices or self.process.poll() is not None, "the daemon")
        assert self.process.poll() is None, self.log
        return self

    @property
    def notices(self):
        with suppress(BlockingIOError):
            while True:
                self._notices.append(self._systemd.recv(100).decode())
        return self._notices

    @property
    def log(self):
        return self.config.with_suffix(".log").read_text()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _close(self):
        if self._systemd:
            self._systemd.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._close()
        print(self.log)  # pytest shows it if the test failed


class Peer:
    """A sensor and a controller in one. `seen[topic]` lists the JSON received under stations/."""

    def __init__(self, broker, topics=("stations/#",), prepare=lambda client: None):
        self.seen, self.messages, self._subscribed = defaultdict(list), [], not topics
        self.client = client = Client(CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: topics and client.subscribe([(topic, 1) for topic in topics])
        client.on_subscribe = lambda *_: setattr(self, "_subscribed", True)
        client.on_message = self._note
        client.max_inflight_messages_set(500)
        client.reconnect_delay_set(0.05, 0.2)
        prepare(client)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        wait_for(lambda: client.is_connected() and self._subscribed, "the subscription")

    def _note(self, _client, _data, message):
        self.messages.append(message)
        with suppress(ValueError):
            self.seen[message.topic].append(json.loads(message.payload))

    def publish(self, topic, payload, retain=False, wait=True):
        info = self.client.publish(
            topic, json.dumps(payload) if isinstance(payload, dict) else payload, 1, retain
        )
        if wait:
            info.wait_for_publish(30)
        return info

    def next(self, topic, accept=lambda message: True, meanwhile=lambda: None, timeout=60):
        """The first message from now on that `accept` takes."""
        start = len(self.seen[topic])

        def found():
            meanwhile()
            return next(filter(accept, self.seen[topic][start:]), None)

        return wait_for(found, f"a message on {topic}", timeout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()
