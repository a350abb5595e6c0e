"""How soon the API and the nodes are ready, cold and warm, on several arms: python -m benchmarks.start_up"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import trimesh

from benchmarks.common import hardware, table, urdf_path
from contact_flow_filter.files import reference_urdf, share_directory

_API = """
import sys, time
from contact_flow_filter import ContactEstimator
estimator = ContactEstimator(sys.argv[1])
for tick in range(50):
    estimator.add_wrench(tick / 100, [0] * 6)
    estimator.add_joints(tick / 100, *[[0] * len(estimator.joint_names)] * 3)
print("Ready", flush=True)
if sys.argv[2:]:
    from contact_flow_filter.simulation.simulator import simulate
    from contact_flow_filter.simulation.scenarios import SCENARIOS
    samples = list(simulate(estimator.arm, estimator.surface, SCENARIOS["moving"], 4))
    estimator.reset()
    started = time.perf_counter()
    for sample in samples:
        estimator.add_joints(sample.time, sample.position, sample.effort, sample.velocity)
        estimator.add_wrench(sample.time, sample.wrench)
    print(samples[-1].time / (time.perf_counter() - started))
"""


def arms(folder: Path) -> Iterator[tuple[str, Path]]:
    yield "xArm 7", urdf_path("xarm7")
    text = reference_urdf().read_text()
    (folder / "six.urdf").write_text(text.replace('"joint_3" type="revolute"', '"joint_3" type="fixed"'))
    yield "Reference, 6 joints", folder / "six.urdf"
    meshes = {path.name: trimesh.load_mesh(path) for path in (share_directory() / "meshes").glob("*.stl")}
    coarse = {name: mesh.convex_hull for name, mesh in meshes.items()}
    while sum(len(mesh.faces) for mesh in meshes.values()) < 1e6:
        meshes = {name: mesh.subdivide() for name, mesh in meshes.items()}
    for kind, chosen in (("coarse", coarse), ("fine", meshes)):
        for name, mesh in chosen.items():
            mesh.export(folder / f"{kind}-{name}")
        (folder / f"{kind}.urdf").write_text(
            text.replace("package://contact_flow_filter/meshes/", f"{kind}-")
        )
        yield (
            f"Reference, {sum(len(mesh.faces) for mesh in chosen.values()):,} triangles",
            folder / f"{kind}.urdf",
        )


def until_ready(*commands: list[object]) -> str:
    """Seconds until all of the processes, started together, have said so."""
    started, output = time.perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    processes = [subprocess.Popen(list(map(str, command)), **output) for command in commands]
    ready = all(any(b"Ready" in line for line in process.stdout) for process in processes)
    seconds = time.perf_counter() - started
    for process in processes:
        process.kill()
    return f"{seconds:.1f}" if ready else "failed"


def main() -> None:
    rows = []
    with TemporaryDirectory() as folder:
        os.environ.update(XDG_CACHE_HOME=folder, ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
        first = until_ready([sys.executable, "-c", _API, urdf_path("panda")])
        for name, urdf in arms(Path(folder)):
            api, programs = [sys.executable, "-c", _API, urdf], ("observer_node", "estimator_node")
            nodes = [[Path(sys.executable).with_name(node), "-p", f"urdf:={urdf}"] for node in programs]
            row = {"Arm": name, "New arm [s]": until_ready(api), "API, warm [s]": until_ready(api)}
            row["Both nodes, warm [s]"] = until_ready(*nodes)
            speed = subprocess.run([*api, "run"], capture_output=True, check=True).stdout.split()[-1]
            rows.append(row | {"API, times real time": f"{float(speed):.1f}"})
    print(f"{hardware()}\n\nThe Panda, with no kernel compiled yet: {first} s\n\n{table(rows)}")


if __name__ == "__main__":
    main()
