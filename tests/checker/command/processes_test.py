"""The devices that a process sees, and the order of two processes.

usage: processes_test.py CHECKER SCENARIOS
"""

import os
import subprocess
import sys
import unittest

CHECKER, SCENARIOS = sys.argv[1:3]

PRINT_DEVICES = """
import ctypes
driver, count, bus = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(32)
print(driver.cuInit(0))
driver.cuDeviceGetCount(ctypes.byref(count))
for device in range(count.value):
    driver.cuDeviceGetPCIBusId(bus, len(bus), device)
    print(bus.value.decode())
"""
SUCCESS, NO_DEVICE = "0", "100"


def words_from(*arguments, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "CUDA_VISIBLE_DEVICES"}
    command = [CHECKER, "--allow-unchecked", *arguments]
    return subprocess.run(
        command, env=environment | variables, capture_output=True, text=True, check=True
    ).stdout.split()


class Processes(unittest.TestCase):
    def test_a_process_sees_the_devices_that_its_variable_lists(self):
        command = "--devices=4", sys.executable, "-c", PRINT_DEVICES
        status, *buses = words_from(*command)
        self.assertEqual((status, len(set(buses))), (SUCCESS, 4))
        # As on a GPU, the list ends at its first entry that names no device.
        for text, numbers in (
            ("2", [2]),
            ("3,0", [3, 0]),
            ("3, 1", [3, 1]),
            ("1,7,2", [1]),
            ("", []),
            ("-1", []),
        ):
            with self.subTest(text):
                expected = [SUCCESS if numbers else NO_DEVICE, *(buses[each] for each in numbers)]
                self.assertEqual(words_from(*command, CUDA_VISIBLE_DEVICES=text), expected)

    def test_a_seed_decides_the_order_of_two_processes(self):
        def order_with(seed):
            return tuple(
                words_from("--devices=2", f"--seed={seed}", SCENARIOS, "ranks_take_tickets", "fixed", "print")
            )

        orders = [{order_with(seed) for _ in range(4)} for seed in range(4)]
        self.assertEqual([len(each) for each in orders], [1] * 4)
        self.assertGreater(len(set().union(*orders)), 2)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
