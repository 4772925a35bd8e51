import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.daemons import Peer
from tests.servers import InfluxDB, Mosquitto

# The tests' trainings are so short that compiling the network takes most of their time. So it is optimised
# less, and once for all processes.
os.environ |= {
    "XLA_FLAGS": "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true",
    "JAX_COMPILATION_CACHE_DIR": str(Path(__file__).parents[1] / ".pytest_cache" / "jax"),
}
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as server:
        yield server


@pytest.fixture
def influxdb(tmp_path):
    with InfluxDB(tmp_path / "influxdb") as server:
        server.query("CREATE DATABASE station")
        yield server


@pytest.fixture
def peer(mosquitto):
    with Peer(mosquitto) as client:
        yield client
