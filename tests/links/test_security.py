"""TLS, client certificates and passwords, against the real servers."""

import base64
import json
import ssl
import subprocess
import urllib.parse
import urllib.request

import pytest
import trustme

from edge_agent.config import load_config
from edge_agent.diagnostics.check import findings
from tests.daemons import PLAN, STATUS, Agent, Peer, edge_agent, write_config
from tests.servers import InfluxDB, Mosquitto, program, wait_for

PASSWORD, TOKEN = "p4ss:word!", "t0ken-秘密"
SECRETS = {"EDGE_MQTT_PASSWORD": PASSWORD, "EDGE_INFLUXDB_TOKEN": TOKEN}


class SecureInfluxDB(InfluxDB):
    def query(self, text):
        login = base64.b64encode(f"agent:{TOKEN}".encode()).decode()
        form = urllib.parse.urlencode({"q": text, "db": "station"}).encode()
        request = urllib.request.Request(f"{self.url}/query", form, {"Authorization": f"Basic {login}"})
        context = ssl.create_default_context(cafile=self.folder.parent / "ca.pem")
        with urllib.request.urlopen(request, context=context) as response:
            return json.load(response)["results"][0].get("series")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
    for name, identity in (("server", "127.0.0.1"), ("client", "agent.example")):
        authority.issue_cert(identity).private_key_and_cert_chain_pem.write_to_path(folder / f"{name}.pem")
    subprocess.run([program("mosquitto_passwd"), "-b", "-c", folder / "users", "agent", PASSWORD], check=True)
    broker = Mosquitto(
        folder / "mosquitto",
        f"cafile {folder}/ca.pem\ncertfile {folder}/server.pem\nkeyfile {folder}/server.pem\n"
        f"require_certificate true\npassword_file {folder}/users",
    )
    https = f'auth-enabled = true\nhttps-enabled = true\nhttps-certificate = "{folder}/server.pem"'
    with broker, SecureInfluxDB(folder / "influxdb", https) as influxdb:
        broker.url, influxdb.url = broker.url.replace("mqtt", "mqtts"), influxdb.url.replace("http", "https")
        influxdb.query(f"CREATE USER agent WITH PASSWORD '{TOKEN}' WITH ALL PRIVILEGES")
        influxdb.query("CREATE DATABASE station")
        login = 'username = "agent"\nca_file = "ca.pem"'
        config = write_config(folder, broker, influxdb, mqtt=f'{login}\ncert_file = "client.pem"')
        config.write_text(config.read_text().replace("bucket =", f"{login}\nbucket ="))
        yield config, broker, influxdb


def test_the_daemon_works_over_tls_and_shows_no_secret(site):
    config, broker, influxdb = site

    def log_in(client):
        client.tls_set(str(config.parent / "ca.pem"), str(config.parent / "client.pem"))
        client.username_pw_set("agent", PASSWORD)

    with Agent(config, SECRETS) as agent, Peer(broker, prepare=log_in) as peer:
        for index in range(200):
            peer.publish("sensors/hall", {"passengers": 1, "temperature": 20 + index % 2}, wait=False)
        peer.next(PLAN, lambda plan: plan["forecasts"])
        wait_for(
            lambda: (
                (rows := influxdb.query("SELECT sum(passengers) FROM reading"))
                and rows[0]["values"][0][1] == 200
            )
        )
        checked = edge_agent("check", "--config", config, env=SECRETS)
        shown = agent.log + checked.stdout + json.dumps(peer.seen[STATUS], ensure_ascii=False)
    assert checked.returncode == 0
    assert PASSWORD not in shown
    assert TOKEN not in shown


@pytest.mark.parametrize(
    ("old", "new", "secrets", "broker_says", "influx_says"),
    [
        ("", "", dict.fromkeys(SECRETS, "wr0ng"), "EDGE_MQTT_PASSWORD", "EDGE_INFLUXDB_TOKEN"),
        ("ca.pem", "other-ca.pem", SECRETS, "certificate verify failed", "certificate verify failed"),
        ("127.0.0.1", "localhost", SECRETS, "mismatch", "localhost"),
        ('cert_file = "client.pem"', "", SECRETS, "cert", None),
        ("ca.pem", "absent.pem", SECRETS, "absent.pem", "absent.pem"),
    ],
)
def test_check_says_what_is_wrong_with_a_login(
    site, monkeypatch, old, new, secrets, broker_says, influx_says
):
    changed = site[0].with_name("changed.toml")
    changed.write_text(site[0].read_text().replace(old, new))
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    faults = {each.subject: each.text for each in findings(load_config(changed)) if each.level == "FAIL"}
    assert broker_says in faults["broker"]
    assert influx_says in faults["InfluxDB"] if influx_says else "InfluxDB" not in faults
    assert not any(secret in text for secret in secrets.values() for text in faults.values())
