"""Simulated runs, and what the tests ask of them."""

import os
import site
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from contact_flow_filter import ContactEstimator, Fault, Settings, reference_urdf
from contact_flow_filter.files import PACKAGE, cache_directory
from contact_flow_filter.robot.arm import Arm
from contact_flow_filter.robot.surface_cache import load_surface
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.simulation.scenarios import Scenario
from contact_flow_filter.simulation.simulator import IDEAL, simulate

# After a move of 1.5 s: one push from 1.8 to 3.3 s, and a second from 2.3 to 2.8 s.
TWO_PUSHES = Scenario(pushes=((0.3, 1.8), (0.8, 1.3)), length=2.1, move=1.5, varying=True)
FREE = Scenario(pushes=(), length=0.5, move=1.5, varying=True)


@cache
def samples_of(scenario=TWO_PUSHES, trials=3, seed=3, installation=IDEAL, urdf=None):
    arm = Arm(Urdf.from_file(urdf or reference_urdf()))
    return tuple(simulate(arm, load_surface(arm), scenario, trials, seed, installation))


def first_moves(urdf=None):
    """A flawless arm goes away and comes back, just before time zero.

    Until each joint has turned round, the estimator must allow for a real arm's friction and compliance.
    """
    out = samples_of(FREE, 1, 0, urdf=urdf)
    back = [s._replace(velocity=-s.velocity) for s in reversed(out)]
    return [s._replace(time=0.001 * (tick - 2 * len(out))) for tick, s in enumerate([*out, *back])]


def changed(samples, field, change, start=0.0, end=np.inf):
    return [s._replace(**{field: change(s)}) if start <= s.time < end else s for s in samples]


def estimator_with(urdf=None, **parameters):
    named = {name.replace("__", "."): value for name, value in parameters.items()}
    return ContactEstimator(urdf or reference_urdf(), Settings.from_parameters(named))


def run(samples, estimator=None, **parameters):
    estimator = estimator or estimator_with(**parameters)
    return [sample.give(estimator) for sample in samples]


def settled(samples, results, settling=0.1):
    """The pairs that are not just after a contact came or went."""
    ids, since = [], -np.inf
    for sample, result in zip(samples, results, strict=True):
        if [contact.id for contact in sample.contacts] != ids:
            ids, since = [contact.id for contact in sample.contacts], sample.time
        if sample.time - since > settling:
            yield sample, result


def phantoms(samples, results):
    return sum(isinstance(r, list) and len(r) > 0 for s, r in settled(samples, results) if not s.contacts)


def missed(samples, results):
    """Samples at which the estimator said "no contact", and was wrong."""
    return sum(
        r == [] for s, r in settled(samples, results) if any(np.linalg.norm(c.force) > 5 for c in s.contacts)
    )


def errors_cm(samples, results, count):
    return np.array(
        [
            min((100 * np.linalg.norm(true.position - c.position) for c in result), default=999)
            if isinstance(result, list)
            else 999
            for sample, result in settled(samples, results)
            if len(sample.contacts) == count
            for true in sample.contacts
        ]
    )


def fault_names(results):
    return {result.name for result in results if isinstance(result, Fault) and not result.passing}


def assert_tracks(samples, results, one=0.15, two=0.4):
    assert phantoms(samples, results) == 0
    assert missed(samples, results) == 0
    assert np.median(errors_cm(samples, results, 1)) < one
    assert np.median(errors_cm(samples, results, 2)) < two


def entry_point(module, function):
    """As the installed script would start it."""
    return [sys.executable, "-c", f"from contact_flow_filter.{module} import {function}; {function}()"]


@contextmanager
def empty_home():
    """The environment of a new user. Afterwards, their home may hold only our cache, and TMPDIR nothing."""
    with TemporaryDirectory() as root:
        home, scratch = Path(root, "home"), Path(root, "scratch")
        ours = home / ".cache" / PACKAGE
        for folder in (ours.parent, scratch, cache_directory()):
            folder.mkdir(parents=True, exist_ok=True)
        ours.symlink_to(cache_directory())  # or each test would compile the kernels again
        dropped = ("XDG_", "ORT_", "MPL", "TORCHINDUCTOR_", "ROS_HOME", "ROS_LOG_DIR")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        yield environment | {"HOME": str(home), "TMPDIR": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
        left = {*home.iterdir(), *ours.parent.iterdir(), *scratch.iterdir()} - {ours.parent, ours}
        assert not left, left


def command(*arguments, **options):
    """Every command that a test runs is also held to leaving nothing behind."""
    line = [*entry_point("cli.main", "main"), *map(str, arguments)]
    with empty_home() as environment:
        options = {"env": environment} | options
        done = subprocess.run(line, capture_output=True, text=True, timeout=300, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def edited_urdf(folder, edit, name="arm.urdf"):
    path = folder / name
    path.write_text(edit(reference_urdf().read_text()))
    return path
