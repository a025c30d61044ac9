"""python -m tests.bench.run [--share SHARE] [NAME ...]"""

import argparse
import os
import platform

from tests.bench.at_scale import at_scale
from tests.bench.beside_released import beside_released
from tests.bench.console import console
from tests.bench.drain import drain_alone
from tests.bench.full_day import full_day
from tests.bench.side_by_side import side_by_side
from tests.bench.site import open_server
from tests.bench.tenfold import tenfold
from tests.rig.options import one_of

BENCHMARKS = {
    "console": (console, 100_000),
    "day": (full_day, 1_000_000),
    "drain": (drain_alone, 12_000),
    "peers": (side_by_side, 20_000),
    "released": (beside_released, 30_000),
    "scale": (at_scale, 1_000_000),
    "tenfold": (tenfold, 20_000),
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument(
        "names", nargs="*", type=one_of(BENCHMARKS), metavar="NAME", help=", ".join(BENCHMARKS)
    )
    parser.add_argument("--share", type=float, default=1, help="of the usual size, from 0.03 up")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for benchmark, size in [BENCHMARKS[name] for name in options.names or BENCHMARKS]:
        with open_server() as server:
            benchmark(server, round(size * options.share))


if __name__ == "__main__":
    main()
