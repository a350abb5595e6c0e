"""An estimator on a bag or on the live topics, for the commands that take either."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

from contact_flow_filter.analysis.moments import Moment, on_timeline
from contact_flow_filter.cli.console import progress
from contact_flow_filter.cli.housekeeping import library_folder, unwinding
from contact_flow_filter.cli.inputs import urdf_from
from contact_flow_filter.cli.protection import files_of_arm, files_of_estimator, protect
from contact_flow_filter.cli.replay import estimated, replayed, settings_for
from contact_flow_filter.errors import ContactFlowError
from contact_flow_filter.estimator import ContactEstimator
from contact_flow_filter.observer.observer import rehearse
from contact_flow_filter.recording.bag import Bag
from contact_flow_filter.recording.feed import with_published_joints
from contact_flow_filter.settings import RegionSettings, Settings
from contact_flow_filter.values import Fault

_PATIENCE = 10.0  # [s] of blindness at the start


@contextmanager
def session(
    bag: Bag | None, settings: Settings, output: Path | None, inputs: Iterable[Path]
) -> Iterator[tuple[ContactEstimator, Iterator[Moment]]]:
    """Live, the moments have no end, and begin once the estimator can see."""
    settings = settings.model_copy(update={"regions": RegionSettings()})  # their file may be in the making
    if bag:
        urdf = urdf_from(settings, bag)
        settings = settings_for(bag, urdf, settings)
    else:
        from contact_flow_filter.ros.listener import listen, stream

        with unwinding(), library_folder("ROS_LOG_DIR"):
            heard, published = listen(settings, 1.0)
        urdf = published or urdf_from(settings)
        settings = with_published_joints(settings, urdf, heard)
    protect(
        [output],
        [*files_of_arm(urdf, settings), *files_of_estimator(settings), *inputs],
        bag.path if bag else None,
    )
    estimator = ContactEstimator(urdf, settings, progress)
    if bag:
        yield estimator, replayed(bag, estimator)
        return
    rehearse(estimator.arm, progress)
    print("Do not touch the arm yet.", flush=True)
    with unwinding(), library_folder("ROS_LOG_DIR"), closing(stream(settings)) as messages:
        yield estimator, _once_seeing(on_timeline(estimated(estimator, messages)))


def _once_seeing(moments: Iterator[Moment]) -> Iterator[Moment]:
    """Waits, so that nobody is asked to press while the sensors are zeroed."""
    for moment in moments:
        if not isinstance(moment.result, Fault):
            return chain([moment], moments)
        if moment.time > _PATIENCE:
            raise ContactFlowError(f"The estimator stays blind. {moment.result.message}")
    return moments
