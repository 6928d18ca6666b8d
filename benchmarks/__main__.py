"""Run the benchmarks: python -m benchmarks [NAME ...] --data DIRECTORY"""

import argparse
from importlib import import_module
from pathlib import Path

from threadpoolctl import threadpool_limits

BENCHMARK_NAMES = sorted(
    path.stem
    for path in Path(__file__).parent.glob("[!_]*.py")
    if "\ndef run_benchmark(" in path.read_text()
)


def main() -> None:
    choices = ", ".join(BENCHMARK_NAMES)
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", help=f"any of {choices} (default: all)")
    parser.add_argument("--data", type=Path, required=True, help="the directory of the data sets")
    args = parser.parse_args()
    for name in args.names:
        if name not in BENCHMARK_NAMES:
            parser.error(f"names must be among {choices}, got {name!r}")
    for name in args.names or BENCHMARK_NAMES:
        module = import_module(f"benchmarks.{name}")
        with threadpool_limits(1):  # every compared library gets one thread
            print(f"## {name}\n\n{module.run_benchmark(args.data)}", flush=True)


if __name__ == "__main__":
    main()
