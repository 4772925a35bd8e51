import pytest

from tests.bridge.devices import BacnetHall, ModbusHall


@pytest.fixture(params=[BacnetHall, ModbusHall], ids=["bacnet", "modbus"])
def hall(request, tmp_path):
    with request.param(tmp_path) as device:
        yield device


@pytest.fixture
def bacnet():
    with BacnetHall() as device:
        yield device


@pytest.fixture
def modbus(tmp_path):
    with ModbusHall(tmp_path) as device:
        yield device
