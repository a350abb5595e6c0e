# Each target makes its own environment in .venv on first use.
PYTHON ?= $(firstword $(shell command -v python$(file < .python-version)) python3)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --editable

.PHONY: ros demo test kernels lint docs benchmark

demo: .venv/core.done
	$(BIN)/contact-flow-filter demo

# With ROS sourced: the libraries that rosdep cannot give. colcon installs the package itself.
# It needs ROS's own Python, so it starts outside this folder, where no .python-version applies.
ros: PYTHON = python3
ros:
	$(if $(ROS_DISTRO),,$(error Source ROS first: source /opt/ros/jazzy/setup.bash))
	cd / && $(PYTHON) -m venv --clear --system-site-packages "$(CURDIR)/.venv-ros"
	.venv-ros/bin/pip install --quiet .
	.venv-ros/bin/pip uninstall --quiet --yes contact_flow_filter
	rm -rf build/lib build/bdist.* contact_flow_filter.egg-info

test: .venv/dev.done
	$(MAKE) --jobs 2 lint kernels
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

kernels: .venv/dev.done
	$(BIN)/python test/kernels.py

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/core.done
	$(BIN)/python docs/generate.py

benchmark: .venv/dev.done
	$(BIN)/python -m benchmarks.run

.venv/bin/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/core.done: setup.py | .venv/bin/uv
	$(INSTALL) .
	touch $@

# On a ROS machine, rclpy comes from the sourced install and not from wheels.
.venv/dev.done: setup.py | .venv/bin/uv
	$(INSTALL) '.[dev,train$(if $(ROS_DISTRO),,$(comma)ros)]'
	touch $@

comma := ,
