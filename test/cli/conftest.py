import gc

import pytest
from support import samples_of

from contact_flow_filter.cli.main import app
from contact_flow_filter.simulation.bags import as_messages, write_bag


@pytest.fixture(scope="session")
def make_bag(arm, tmp_path_factory):
    def make(samples, storage="mcap", edit=lambda messages: messages):
        path = tmp_path_factory.mktemp("bags") / "my bag"
        write_bag(path, edit(as_messages(samples, arm.joint_names)), storage)
        return path

    return make


@pytest.fixture(scope="session")
def bag(make_bag):
    return make_bag(samples_of(trials=1))


@pytest.fixture(scope="session")
def invoke():
    """A command in this process, which is quick. It returns the exit code or None, and raises its errors."""
    yield lambda *arguments: app(list(map(str, arguments)), standalone_mode=False)
    gc.unfreeze()
