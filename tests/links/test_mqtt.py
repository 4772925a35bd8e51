from contextlib import closing

import numpy as np

from edge_agent.config import MqttConfig
from edge_agent.links.mqtt import READ_BYTES, Connection
from tests.servers import wait_for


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
