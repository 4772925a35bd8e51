import json
import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from edge_agent.config import MqttConfig, load_config
from edge_agent.diagnostics.sniff import listen
from edge_agent.links.mqtt import READ_BYTES, BrokerError, Connection
from tests.daemons import write_config
from tests.servers import Mosquitto, wait_for


def test_a_backlog_comes_whole_and_in_order_and_only_the_unacknowledged_come_again(mosquitto, peer):
    def connected():
        link = Connection(MqttConfig(url=mosquitto.url), ["sensors/#"], "reader")
        link.wait_until(lambda: link.subscribed)
        return closing(link)

    def received(link, count, acknowledged):
        payloads = []

        def enough():
            messages = link.poll(0.05)
            link.acknowledge([each.mid for each in messages[: max(acknowledged - len(payloads), 0)]])
            payloads.extend(each.payload for each in messages)
            return len(payloads) >= count

        wait_for(enough)
        link.wait_until(link.publish("done", b"", qos=1))  # so the broker has had every acknowledgement
        return payloads

    random = np.random.default_rng(0)
    sent = [random.bytes(int(size)) for size in np.exp(random.uniform(-1, np.log(3 * READ_BYTES), 300))]
    with connected():
        pass
    for payload in sent:
        peer.publish("sensors/hall", payload, wait=payload is sent[-1])
    with connected() as link:
        assert received(link, len(sent), len(sent) - 5) == sent
    with connected() as link:
        assert received(link, 5, 5) == sent[-5:]


def test_no_request_has_more_topics_than_aws_takes(tmp_path):
    topics = [f"sensors/{index}" for index in range(20)]
    with (
        Mosquitto(tmp_path, "allow_anonymous true\nlog_type all") as broker,
        closing(Connection(MqttConfig(url=broker.url), topics[:9])) as link,
    ):
        link.wait_until(lambda: link.subscribed)
        assert link.subscribe(topics[9:]) == [] and link.unsubscribe(topics)
    requests = re.split(r"Received (?:UN)?SUBSCRIBE", (tmp_path / "log").read_text())[1:]
    assert [request.count("\tsensors/") for request in requests] == [8, 1, 8, 3, 8, 8, 4]


def test_sniff_fails_on_a_broker_that_refuses_its_filter(tmp_path):
    role = {"rolename": "r", "acls": [{"acltype": "subscribePattern", "topic": "sensors/#", "allow": True}]}
    rules = {
        "roles": [role],
        "groups": [{"groupname": "g", "roles": [{"rolename": "r"}]}],
        "anonymousGroup": "g",
    }
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    plugin = next(Path("/usr/lib").glob("*/mosquitto_dynamic_security.so"))
    settings = f"allow_anonymous true\nplugin {plugin}\nplugin_opt_config_file {tmp_path}/rules.json"
    with Mosquitto(tmp_path, settings) as broker:
        config = load_config(write_config(tmp_path, broker))
        assert "Listening" in next(listen(config, "sensors/#", 0))
        with pytest.raises(BrokerError, match="did not grant #; give --topic a narrower filter"):
            next(listen(config, "#", 0))
