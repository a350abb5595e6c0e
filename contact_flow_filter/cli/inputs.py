"""From a command's options to its settings, its bag and its arm's description."""

from pathlib import Path
from typing import TYPE_CHECKING

from contact_flow_filter.errors import SettingsError
from contact_flow_filter.parameters import read_parameters, resolved_topic
from contact_flow_filter.robot.urdf import Urdf
from contact_flow_filter.settings import Settings

if TYPE_CHECKING:
    from contact_flow_filter.recording.bag import Bag


def settings_from(
    urdf: Path | None,
    preset: str | None,
    params: list[Path] | None,
    values: list[str] | None,
    namespace: str | None,
    joint_topic: str | None = None,
    wrench_topic: str | None = None,
    wrist_topic: str | None = None,
) -> Settings:
    """With the topics' full names."""
    options = {
        "urdf": urdf,
        "topics.joint_states": joint_topic,
        "topics.base_wrench": wrench_topic,
        "topics.wrist_wrench": wrist_topic,
    }
    given = {name: str(value) for name, value in options.items() if value}
    settings = Settings.from_parameters(
        read_parameters(params or [], values or [], preset, namespace) | given
    )
    if wrist_topic and not settings.wrist_sensor.link:
        raise SettingsError("With --wrist-topic, name the sensor's frame too: -p wrist_sensor.link:=LINK.")
    topics = {
        name: tuple(resolved_topic(each, namespace) for each in topic if each)
        if isinstance(topic, tuple)
        else resolved_topic(topic, namespace)
        for name, topic in settings.topics
        if topic
    }
    return settings.model_copy(update={"topics": settings.topics.model_copy(update=topics)})


def bag_from(path: Path, settings: Settings, start: float, end: float) -> "Bag":
    from contact_flow_filter.recording.bag import Bag

    topics = settings.topics
    return Bag(
        path,
        topics.joint_states,
        topics.base_wrench if settings.use_base_wrench else None,
        start,
        end,
        topics.other_joint_states,
        topics.robot_description,
        topics.wrist_wrench if settings.wrist_sensor.link else None,
    )


def urdf_from(settings: Settings, bag: "Bag | None" = None) -> Urdf:
    """The file if one is named, else the bag's own. Its meshes are then also looked for around the bag."""
    if settings.urdf:
        return Urdf.from_file(settings.urdf)
    if bag is None:
        raise SettingsError("Name the arm's URDF with --urdf FILE.")
    topic, text = bag.description()
    path = bag.path.absolute()
    return Urdf.from_text(text, f"{topic} in {bag.path}", path if path.is_dir() else path.parent)
