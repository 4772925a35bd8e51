"""TLS for both servers. The certificate and the host name are always verified."""

import ssl
from typing import TYPE_CHECKING

from edge_agent.core.errors import ConfigError

if TYPE_CHECKING:
    from edge_agent.config import InfluxConfig, MqttConfig


def tls_context(server: "MqttConfig | InfluxConfig") -> ssl.SSLContext | None:
    if not server.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=server.ca_file)
        if server.cert_file:
            context.load_cert_chain(server.cert_file, server.key_file, password="")
    except OSError as error:
        files = ", ".join(str(file) for file in (server.ca_file, server.cert_file, server.key_file) if file)
        raise ConfigError(
            f"{files}: {error.strerror}; name readable PEM files, the key unencrypted"
        ) from None
    return context
