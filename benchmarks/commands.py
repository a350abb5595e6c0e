"""Each command as a whole process, on short and long bags: python -m benchmarks.commands"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import add_arm_option, hardware, load_arm, table
from contact_flow_filter.simulation.bags import as_messages, write_bag
from contact_flow_filter.simulation.scenarios import SCENARIOS, Scenario
from contact_flow_filter.simulation.simulator import IDEAL, ROUGH, simulate

_BAGS = {
    "moving": (SCENARIOS["moving"], IDEAL),
    "free": (SCENARIOS["free"], IDEAL),
    "drift": (Scenario(pushes=(), length=4.0), ROUGH),
}


def measure(title: str, *arguments: object, length: float = 0.0) -> dict[str, str]:
    """GNU time reports the peak memory; a forked child's own figure would start from this process's."""
    line = ["time", "-f", "%M", Path(sys.executable).with_name("contact-flow-filter"), *map(str, arguments)]
    started = time.perf_counter()
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    seconds, kilobytes = time.perf_counter() - started, int(done.stderr.split()[-1])
    print(title, done.stdout.partition(" Wrote")[0] if "replay" in arguments else "", file=sys.stderr)
    speed = {"Times real time": f"{length / seconds:.1f}"} if length else {}
    return {"Command": title, "Seconds": f"{seconds:.2f}", "Memory [MB]": f"{kilobytes / 1000:.0f}"} | speed


def bag_of(urdf: Path, kind: str, seconds: int, folder: Path) -> Path:
    (arm, surface), (scenario, installation) = load_arm(urdf), _BAGS[kind]
    if not (path := folder / f"{arm.name}-{kind}-{seconds}").exists():
        count = round(seconds / (scenario.move + scenario.length))
        folder.mkdir(parents=True, exist_ok=True)
        write_bag(
            path, as_messages(simulate(arm, surface, scenario, count, 21, installation), arm.joint_names)
        )
    return path


def opening(report: Path) -> dict[str, str]:
    """In a headless Chromium that draws without a graphics card."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        options = {"executable_path": shutil.which("chromium"), "args": ["--enable-unsafe-swiftshader"]}
        page = driver.chromium.launch(**options).new_page()
        time.sleep(2.0)  # the browser's own start is not the page's
        started = time.perf_counter()
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-shown]")
        seconds = time.perf_counter() - started
    return {"Command": f"opening it, {report.stat().st_size / 1e6:.1f} MB", "Seconds": f"{seconds:.2f}"}


def rows(options: argparse.Namespace, out: Path) -> Iterator[dict[str, str]]:
    def on(command: str, kind: str, seconds: int, *more: object, title: str = "") -> dict[str, str]:
        bag, title = (
            bag_of(options.urdf, kind, seconds, options.out),
            f"{title or command}, {seconds} s {kind}",
        )
        return measure(title, command, bag, "--urdf", options.urdf, *more, length=seconds)

    csv = "--csv", out / "out.csv"
    on("replay", "free", 30, *csv, "--end", 1, title="warm up")
    yield measure("--help", "--help")
    yield measure("demo", "demo", "--out", out)
    for seconds in (12, 240):
        yield on("replay", "moving", seconds, *csv)
    yield on("replay", "moving", 240, *csv, "-p", "use_base_wrench:=false", title="replay, joints only")
    yield on("calibrate", "free", 30, "--out", out / "c.yaml")
    yield on("check", "free", 30)
    yield on("replay", "moving", 600, "--report", out / "report.html", title="replay --report")
    yield opening(out / "report.html")
    if options.long:
        yield on("replay", "moving", 2400, *csv)
        yield on("replay", "drift", 3600, *csv)
        yield on("calibrate", "drift", 3600, "--out", out / "c.yaml")
        yield on("check", "drift", 3600) | {"Times real time": ""}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arm_option(parser)
    parser.add_argument("--long", action="store_true", help="Also bags of 40 minutes and of an hour.")
    parser.add_argument("--out", type=Path, default=Path("build/benchmarks"), help="Where the bags are kept.")
    options = parser.parse_args()
    with TemporaryDirectory() as out:
        print(f"{hardware()}\n\n{table(list(rows(options, Path(out))))}")


if __name__ == "__main__":
    main()
