"""Each command as a whole process, on small and large inputs: python -m benchmarks.commands"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import add_arm_option, hardware, load_arm, table
from contact_flow_filter.simulation.bags import as_messages, write_bag
from contact_flow_filter.simulation.scenarios import SCENARIOS
from contact_flow_filter.simulation.simulator import simulate


def measure(title: str, *arguments: object, length: float = 0.0) -> dict[str, str]:
    """GNU time reports the peak memory; a forked child's own figure would start from this process's."""
    line = ["time", "-f", "%M", Path(sys.executable).with_name("contact-flow-filter"), *map(str, arguments)]
    started = time.perf_counter()
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    seconds, kilobytes = time.perf_counter() - started, int(done.stderr.split()[-1])
    speed = {"Times real time": f"{length / seconds:.1f}"} if length else {}
    return {"Command": title, "Seconds": f"{seconds:.2f}", "Memory [MB]": f"{kilobytes / 1000:.0f}"} | speed


def bag_of(urdf: Path, scenario: str, seconds: int, folder: Path) -> Path:
    (arm, surface), path = load_arm(urdf), folder / f"{load_arm(urdf)[0].name}-{scenario}-{seconds}"
    if not path.exists():
        count = round(seconds / (SCENARIOS[scenario].move + SCENARIOS[scenario].length))
        folder.mkdir(parents=True, exist_ok=True)
        write_bag(
            path, as_messages(simulate(arm, surface, SCENARIOS[scenario], count, seed=21), arm.joint_names)
        )
    return path


def rows(options: argparse.Namespace, out: Path) -> Iterator[dict[str, str]]:
    urdf, csv = ("--urdf", options.urdf), ("--csv", out / "out.csv")
    bags = {seconds: bag_of(options.urdf, "moving", seconds, options.out) for seconds in options.seconds}
    free = bag_of(options.urdf, "free", 30, options.out)
    measure("warm up", "replay", free, *urdf, *csv, "--end", 1)
    yield measure("--help", "--help")
    yield measure("demo", "demo", "--out", out)
    for seconds, bag in bags.items():
        yield measure(f"replay, {seconds} s", "replay", bag, *urdf, *csv, length=seconds)
    yield measure("calibrate, 30 s", "calibrate", free, *urdf, "--out", out / "c.yaml", length=30)
    yield measure("check, 30 s", "check", free, *urdf, length=30)
    if options.cold:
        os.environ["XDG_CACHE_HOME"] = str(out)
        yield measure("replay, 1 s, with empty caches", "replay", free, *urdf, *csv, "--end", 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument("--seconds", type=int, nargs="+", default=[24, 240], help="The lengths of the bags.")
    parser.add_argument("--cold", action="store_true", help="Also time a first start.")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="Where the bags are kept.")
    options = parser.parse_args()
    with TemporaryDirectory() as out:
        print(f"{hardware()}\n\n{table(list(rows(options, Path(out))))}")


if __name__ == "__main__":
    main()
