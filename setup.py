import os
import sys
from glob import glob
from pathlib import Path

from setuptools import find_packages, setup

NAME = "contact_flow_filter"
SHARED = {
    "": "package.xml",
    "config": "config/*.*",
    "config/presets": "config/presets/*.yaml",
    "launch": "launch/*.launch.py",
    "meshes": "meshes/*.stl",
    "models": "models/*.*",
    "urdf": "urdf/*.urdf",
}
# onnxruntime-gpu also runs on a CPU, and cannot be installed beside onnxruntime.
HAS_GPU_WHEEL = '(sys_platform == "linux" and platform_machine == "x86_64")'
NO_GPU_WHEEL = '(sys_platform != "linux" or platform_machine != "x86_64")'
ROS_PACKAGES = (
    "ament-index-python",
    "builtin-interfaces",
    "diagnostic-msgs",
    "geometry-msgs",
    "rcl-interfaces",
    "sensor-msgs",
    "std-msgs",
    "std-srvs",
    "visualization-msgs",
)
ROS_PYTHON = Path(__file__).resolve().parent / ".venv-ros" / "bin" / "python"


def beside_ros() -> list[str]:
    """The requirements that depend on the sourced ROS, whose Python packages come before any of pip's."""
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    has_pinocchio = any(any(Path(prefix).glob("lib/python3*/*-packages/pinocchio")) for prefix in prefixes)
    if os.environ.get("ROS_DISTRO") not in ("jazzy", "kilted"):
        return [] if has_pinocchio else ["pin>=2.7"]
    # Ubuntu 24.04's packages were built against numpy 1, and numba fails to import beside its coverage.
    return ["numpy<2", "coverage>=7.6", *([] if has_pinocchio else ["pin>=2.7,<3"])]


# Scripts start the Python that installs them. That of apt's colcon cannot see what 'make ros' has installed.
if "COLCON" in os.environ and ROS_PYTHON.exists():
    sys.executable = str(ROS_PYTHON)

setup(
    name=NAME,
    version="0.3.0",
    description="Contacts on a robot arm, from its joint torque sensors and a base force/torque sensor",
    license="Apache-2.0",
    python_requires=">=3.12",  # that of ROS 2 Jazzy
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "report/page.html", "report/*.js"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        *(
            (f"share/{NAME}/{folder}".rstrip("/"), sorted(glob(pattern)))
            for folder, pattern in SHARED.items()
        ),
    ],
    install_requires=[
        'backports.zstd>=1; python_version < "3.14"',
        "embreex>=2.17",
        "llvmlite>=0.43",
        "matplotlib>=3.7",
        "mujoco>=3.3",
        "numba>=0.60",
        "numpy>=1.26",
        f"onnxruntime-gpu>=1.20; {HAS_GPU_WHEEL}",
        f"onnxruntime>=1.20; {NO_GPU_WHEEL}",
        "platformdirs>=4",
        "plotly>=5.20",
        "pycollada>=0.8",
        "pydantic>=2.6",
        "pyyaml>=6",
        "qpsolvers[daqp]>=4.3",
        "rosbags>=0.11",
        "scipy>=1.11",
        "tqdm>=4.66",
        "trimesh>=4.6",
        "typer>=0.15",
        "xacro>=2.0",
        *beside_ros(),
    ],
    extras_require={
        "ros": ["ros-jazzy-rclpy[fastrtps]>=7.1.4", *(f"ros-jazzy-{name}" for name in ROS_PACKAGES)],
        "train": ["torch>=2.9", "onnx>=1.17", "onnxscript>=0.5", "safetensors>=0.4"],
        "test": ["pytest", "hypothesis"],
        "dev": [
            "example-robot-data",
            "hypothesis",
            "import-linter",
            "mypy",
            "playwright",
            "psutil",
            "pot",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-PyYAML",
            "types-tqdm",
        ],
    },
    entry_points={
        "console_scripts": [
            f"contact-flow-filter = {NAME}.cli.main:main",
            f"observer_node = {NAME}.ros.main:observer",
            f"estimator_node = {NAME}.ros.main:estimator",
            f"combined_node = {NAME}.ros.main:combined",
            f"rviz_node = {NAME}.ros.main:rviz",
            f"sim_arm_node = {NAME}.ros.main:sim_arm",
        ]
    },
)
