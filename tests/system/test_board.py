import mmap

import pytest

from edged.system import board


def test_machine_without_sensors_reads_none(write_board_files):
    assert [board.get_model_name(), board.read_temperature(), board.read_throttling()] == [None] * 3
    assert not (board.is_raspberry_pi() or board.is_jetson())


def test_pi_reports_current_and_not_past_throttling(write_board_files):
    write_board_files(
        {
            "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.4\0",
            "sys/class/thermal/thermal_zone0/temp": "81234\n",
            "sys/devices/platform/soc/soc:firmware/get_throttled": "a0005\n",
        }
    )
    assert board.get_model_name() == "Raspberry Pi 4 Model B Rev 1.4"
    assert board.is_raspberry_pi()
    assert board.read_temperature() == 81.2
    assert board.read_throttling() == ["under_voltage", "throttled"]


@pytest.mark.parametrize(("state", "expected"), [("0", []), ("3", ["throttled"])])
def test_jetson_ignores_its_constant_sensor_and_its_fan(write_board_files, state, expected):
    readings = {
        "thermal_zone0/temp": "45500",
        "thermal_zone1/type": "PMIC-Die",
        "thermal_zone1/temp": "100000",
        "cooling_device0/type": "pwm-fan",
        "cooling_device0/cur_state": "2",
        "cooling_device1/type": "cpu-balanced",
        "cooling_device1/cur_state": state,
    }
    write_board_files({f"sys/class/thermal/{name}": text for name, text in readings.items()})
    assert (board.read_temperature(), board.read_throttling()) == (45.5, expected)


def test_memory_figures_follow_an_allocation():
    baseline = board.get_anonymous_memory_mb()
    with mmap.mmap(-1, 64 * 2**20, mmap.MAP_PRIVATE) as block:
        block[:: mmap.PAGESIZE] = b"x" * (len(block) // mmap.PAGESIZE)
        anonymous, resident = board.get_anonymous_memory_mb(), board.get_memory_mb()
    assert anonymous - baseline == pytest.approx(64, abs=8)
    assert board.get_memory_mb() < resident - 56
    assert anonymous < resident <= board.get_peak_memory_mb() + 8
