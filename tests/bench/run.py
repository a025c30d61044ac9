"""python -m tests.bench.run [--scale SHARE] [NAME ...]"""

import argparse
import os
import platform
from dataclasses import asdict

from tests.bench import timeliness
from tests.bench.api import api
from tests.bench.drain import drain
from tests.bench.side_by_side import side_by_side
from tests.bench.site import open_server


def herd(server, payments):
    for size in (payments // 10, payments):
        with server.site() as site:
            seconds, peak = site.load(size)
            print(f"Import of {size:,} rows: {size / seconds:,.0f} a second, {peak / 2**20:.0f} MB")
            site.rest()
            figures = asdict(drain(site, size))
            print(
                f"A herd of {size:,}:", *(f"{n} {v:,.2f};" for n, v in figures.items()), flush=True
            )


BENCHMARKS = {
    "peers": (side_by_side, 20_000),
    "herd": (herd, 300_000),
    "lateness": (timeliness.lateness, 6000),
    "limit": (timeliness.rate_limit, 1500),
    "takeover": (timeliness.takeover, 1000),
    "idle": (timeliness.start_and_idle, 10_000),
    "api": (api, 20_000),
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--scale", type=float, default=1, help="a share of the usual payments")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with open_server() as server:
        for benchmark, payments in [BENCHMARKS[name] for name in options.names or BENCHMARKS]:
            benchmark(server, round(payments * options.scale))


if __name__ == "__main__":
    main()
