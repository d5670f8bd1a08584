"""Train for a few updates, and print their cost as JSON. The benchmark runs this alone, and under `minigrad run`.

python tools/timed_training.py lstm|decoder VOCABULARY UNITS STEPS BATCH
"""

import json
import os
import sys
import time

from benchmark import megabytes
from whole_programs import decoder, two_layers

import minigrad

UPDATES = 4


def processor_seconds() -> float:
    """With the time of child processes, such as Graphviz."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def main() -> None:
    model, *size = sys.argv[1:]
    make = two_layers if model == "lstm" else decoder
    update = make(minigrad, *map(int, size))
    seconds = []
    resident = []
    for _ in range(UPDATES):
        start = processor_seconds()
        update()
        seconds.append(processor_seconds() - start)
        resident.append(megabytes("VmRSS"))
    print(json.dumps({"seconds": seconds, "peak": megabytes("VmHWM"), "resident": resident}))


if __name__ == "__main__":
    main()
