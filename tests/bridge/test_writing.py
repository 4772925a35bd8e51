"""What reaches the plant for a command."""

from tests.bridge.bridges import QUICK, ThreadBridge, beats, polls, until, value_writes, write_station

SHARED_PLANT = """
air_handler = "ahu"
meter = "main"
[air_handlers.ahu]
chiller = "chiller"
supply_range = [12, 20]
[chillers.chiller]
water_range = [6, 12]
[meters.main]
"""


def modbus_table(modbus, *lines):
    return (
        f'[[controllers]]\nurl = "{modbus.url}"\nheartbeat = "holding-register,99"\nenable = "coil,0"\n'
        f'{QUICK}read."hall.co2" = "input-register,2"\n' + "\n".join(lines)
    )


def test_it_writes_on_change_only_and_again_after_a_restart(hall, tmp_path, mosquitto, peer):
    # A contact would be unknown during the restart, and that ends the command.
    table = hall.table.replace('read."hall.inhibit"', "#")
    config = write_station(tmp_path, mosquitto.url, table + QUICK + "timeout_s = 0.3")
    with ThreadBridge(config, peer) as bridge:
        bridge.command((18, 24.3, 0.4))
        until(lambda: hall.remote() == (18, 24.3, 0.4))
        first = value_writes(hall)
        bridge.command((18, 24.3, 0.4))
        polls(hall)
        assert value_writes(hall) == first

        # Heating never passes cooling on the way.
        bridge.command((25, 28, 0.4))
        until(lambda: hall.remote() == (25, 28, 0.4))
        bridge.command((18, 20, 0.4))
        until(lambda: hall.remote() == (18, 20, 0.4))
        heating, cooling, _ = hall.OUTPUTS
        assert [address for address, _ in value_writes(hall)[len(first) :]] == [
            cooling,
            heating,
            heating,
            cooling,
        ]
        counts = [write[1] for write in beats(hall)]
        assert counts == [number % 100 + 1 for number in range(len(counts))]

        hall.restart()
        until(lambda: hall.remote() == (18, 20, 0.4))
    assert hall.remote() is None


def test_modbus_is_enabled_last_and_disabled_first(modbus, tmp_path, mosquitto, peer):
    config = write_station(tmp_path, mosquitto.url, modbus.table + QUICK + "write_multiple = true")
    with ThreadBridge(config, peer) as bridge:
        bridge.command((18, 26, 0.5))
        until(lambda: modbus.remote() == (18, 26, 0.5))
    writes = value_writes(modbus)
    assert len(writes) == 8 and writes[3:5] == [("coil,0", 1), ("coil,0", 0)]
    assert {function for _, _, function in modbus.writes} == {15, 16}


def test_an_operators_priority_is_reported_and_read_back(bacnet, tmp_path, mosquitto, peer):
    config = write_station(tmp_path, mosquitto.url, bacnet.table + QUICK + "priority = 10")
    with ThreadBridge(config, peer) as bridge:
        bridge.command((18, 26, 0.5))
        until(lambda: bacnet.remote() == (18, 26, 0.5))
        bacnet.put("analog-output,2", 22, 8)
        status = peer.next("stations/qinghe/bridge", lambda status: status["alarms"])
        assert "an operator holds it at 22 with priority 8" in status["alarms"][0]
        assert status["alarm_details"][0]["place"] == "hall"
        reading = peer.next("stations/qinghe/hall/readings/plc", lambda each: each["cooling_setpoint"] == 22)
        assert (reading["heating_setpoint"], reading["ventilation"]) == (18, 0.5)

        bacnet.put("analog-output,2", None, 8)
        until(lambda: not bridge.alarms())
        assert bacnet.get("analog-output,2") == 26 and len(value_writes(bacnet)) == 3
        assert {priority for _, _, priority in bacnet.writes} == {10}

        # An overridden heartbeat would trip the watchdog again and again.
        bacnet.put(bacnet.HEARTBEAT, 0, 8)
        until(lambda: bacnet.remote() is None)


def test_an_absent_set_point_of_shared_plant_is_released_alone(modbus, tmp_path, mosquitto, peer):
    table = modbus_table(
        modbus,
        'write."ahu.ventilation" = { address = "holding-register,0", range = [0, 50], minimum = 25, '
        "scale = 0.1, release = -1 }",
        'write."ahu.supply_setpoint" = { address = "holding-register,1", scale = 0.1, release = 0 }',
        'write."chiller.chilled_water_setpoint" = { address = "holding-register,2", scale = 0.1, '
        'release = 70, enable = "coil,1" }',
        'read."hall.inhibit" = "discrete-input,1"',
    )

    def plant():
        return list(modbus.coils[:2]), list(modbus.holding[:3])

    with ThreadBridge(write_station(tmp_path, mosquitto.url, SHARED_PLANT + table), peer) as bridge:
        bridge.command({"ventilation": 0.8, "supply_setpoint": 14.5}, "ahu")
        bridge.command({"chilled_water_setpoint": 9}, "chiller")
        until(lambda: plant() == ([1, 1], [400, 145, 90]))
        before = len(value_writes(modbus))
        bridge.command({"ventilation": 0.2}, "ahu")
        until(lambda: plant() == ([1, 1], [250, 0, 90]))
        assert len(value_writes(modbus)) == before + 2
        modbus.fire(True)
        until(lambda: plant() == ([0, 0], [65_535, 0, 70]))


def test_one_set_point_gets_the_middle_and_reads_back_as_two(bacnet, tmp_path, mosquitto, peer):
    table = (
        f'[[controllers]]\nurl = "{bacnet.url}"\nname = "plc"\nheartbeat = "analog-value,9"\n{QUICK}'
        'write."hall.setpoint" = { address = "analog-output,2", range = [16, 30] }'
    )
    config = write_station(tmp_path, mosquitto.url, table, 'mode = "active"\nplant.single_setpoint = true')
    with ThreadBridge(config, peer) as bridge:
        bridge.command((23, 24, 0.5))
        reading = peer.next("stations/qinghe/hall/readings/plc", lambda each: each["cooling_setpoint"] == 24)
        assert reading["heating_setpoint"] == 23
        bridge.command((31, 32, 0.5))
        until(lambda: len(value_writes(bacnet)) == 2)
        assert [value for _, value in value_writes(bacnet)] == [23.5, 30]


def test_a_stored_registers_budget_holds_across_a_restart(modbus, tmp_path, mosquitto, peer):
    point = '{ address = "holding-register,0", release = 0, stored = true, writes_a_day = 3 }'
    config = write_station(
        tmp_path, mosquitto.url, modbus_table(modbus, f'write."hall.cooling_setpoint" = {point}')
    )
    with ThreadBridge(config, peer) as bridge:
        for cooling in (24, 25):
            bridge.command((18, cooling, 0.5))
            until(lambda cooling=cooling: modbus.holding[0] == cooling and modbus.coils[0])
        polls(modbus)
        assert modbus.coils[0] and not bridge.alarms()
        bridge.command((18, 26, 0.5))
        until(lambda: bridge.alarms("write-budget-spent") and not modbus.coils[0])
    with ThreadBridge(config, peer) as bridge:
        bridge.command((18, 27, 0.5))
        until(lambda: bridge.alarms("write-budget-spent"))
    assert [value for address, value in value_writes(modbus) if address == "holding-register,0"] == [
        24,
        25,
        0,
    ]


def test_a_value_that_does_not_stay_is_not_written_at_every_poll(bacnet, tmp_path, mosquitto, peer):
    swallowed = []

    def swallow(apdu):
        if apdu[3] == 15 and apdu[5:9] == bytes([0, 0x40, 0, 2]) and apdu[12]:
            swallowed.append(apdu)
            return bytes([0x20, apdu[2], 15])
        return None

    bacnet.answer = swallow
    with ThreadBridge(write_station(tmp_path, mosquitto.url, bacnet.table + QUICK), peer) as bridge:
        bridge.command((18, 26, 0.5))
        assert "26 does not stay" in until(lambda: bridge.alarms("write-failed"))[0]
        polls(bacnet)
    assert len(swallowed) == 3


def test_an_enable_stays_off_if_it_would_switch_a_zone_in_shadow_mode(modbus, tmp_path, mosquitto, peer):
    table = modbus_table(
        modbus,
        'write."hall.ventilation" = { address = "holding-register,0", unit = "%", release = -1 }',
        'write."platform.ventilation" = { address = "holding-register,1", unit = "%", release = -1 }',
    )
    platform = '[zones.platform]\nsensors = [{ topic = "sensors/platform" }]\n'
    with ThreadBridge(write_station(tmp_path, mosquitto.url, platform + table), peer) as bridge:
        bridge.command((18, 26, 0.5))
        assert "platform.ventilation" in until(lambda: bridge.alarms("enable-blocked"))[0]
        assert not modbus.coils[0]
        modbus.holding[1] = 65_535
        until(lambda: modbus.coils[0])
    assert "holding-register,1" not in dict(value_writes(modbus))


def test_nothing_is_taken_that_the_ledger_cannot_record(modbus, tmp_path, mosquitto, peer):
    with ThreadBridge(write_station(tmp_path, mosquitto.url, modbus.table + QUICK), peer) as bridge:
        bridge.bridge.controllers[0].ledger.path.with_suffix(".new").symlink_to("/dev/full")
        bridge.command((18, 26, 0.5))
        assert "No space left" in until(lambda: bridge.alarms("write-failed"))[0]
        polls(modbus)
    assert value_writes(modbus) == []
