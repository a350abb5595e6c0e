"""Every setting, declared once. ROS parameters, `-p`, validation and the reference page derive from this."""

import difflib
import reprlib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from contact_flow_filter.errors import SettingsError

Triple = Annotated[tuple[float, ...], Field(min_length=3, max_length=3)]
TripleOrEmpty = Triple | tuple[()]
Sign = Annotated[Literal[1, -1], BeforeValidator(lambda sign: int(sign) if sign in ("1", "-1") else sign)]


class _Group(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Topics(_Group):
    joint_states: str = Field(
        default="joint_states", min_length=1, description="The driver's fast joint states."
    )
    other_joint_states: tuple[str, ...] = Field(
        default=(),
        description="More topics with the positions of joints off the chain: a gripper, a rail, a torso.",
    )
    base_wrench: str = Field(default="base_wrench", min_length=1, description="The base sensor's wrench.")
    wrist_wrench: str = Field(default="wrist_wrench", min_length=1, description="The wrist sensor's wrench.")
    robot_description: str = Field(
        default="robot_description", min_length=1, description="The URDF, if `urdf` is empty."
    )


class WrenchSensor(_Group):
    xyz: TripleOrEmpty = Field(
        default=(),
        description="The base sensor's position in the root link [m]. If empty, that of the arm's base link.",
    )
    rpy: TripleOrEmpty = Field(
        default=(), description="Its roll, pitch and yaw in the root link [rad]. If empty, the base link's."
    )
    sign: Sign = Field(
        default=1,
        description="1 if it reports the load that the arm puts on it, -1 if it reports the reaction.",
    )


class WristSensor(_Group):
    link: str = Field(
        default="",
        description="The link in whose frame a wrist sensor reports. It carries that link and all beyond. "
        "If empty, there is none.",
    )
    sign: Sign = Field(
        default=1,
        description="1 if it reports the load that the tool puts on it, -1 if it reports the reaction.",
    )


class Payload(_Group):
    mass: float = Field(default=0.0, ge=0, le=100, description="A load that the URDF lacks [kg].")
    com: Triple = Field(
        default=(0.0, 0.0, 0.0),
        description="Its centre of mass, in the child link of the arm's last joint [m].",
    )


class Tool(_Group):
    shape: str = Field(
        default="",
        description="A tool that the URDF lacks: 'box X Y Z', 'cylinder RADIUS LENGTH', "
        "'capsule RADIUS LENGTH', 'sphere RADIUS' [m], or a mesh file. If empty, there is none. "
        "It may be set while running, as may the tool's other parameters.",
    )
    name: str = Field(
        default="attached_tool", min_length=1, description="Contacts on it have this as their link."
    )
    link: str = Field(
        default="",
        description="The link that holds it. If empty, a wrist sensor's, or else the last joint's child.",
    )
    xyz: Triple = Field(
        default=(0.0, 0.0, 0.0), description="The shape's centre, or the mesh's origin, in that link [m]."
    )
    rpy: Triple = Field(default=(0.0, 0.0, 0.0), description="Its roll, pitch and yaw in that link [rad].")
    scale: float = Field(default=1.0, gt=0, le=1000, description="Of a mesh: 0.001 if it is in millimetres.")


class ObserverSettings(_Group):
    bandwidth: float = Field(
        default=200.0,
        ge=20,
        le=1000,
        description="Of each of the two low-pass stages [1/s]. Residuals lag by 2 / this.",
    )
    effort_cutoff: float = Field(
        default=0.0,
        ge=0,
        description="If the driver low-passes the efforts, its cutoff, which is then undone [Hz].",
    )


class FilterSettings(_Group):
    particles: int = Field(
        default=100,
        ge=32,
        le=1000,
        description="The most hypotheses, and the belief's samples of each contact.",
    )
    max_contacts: int = Field(default=3, ge=1, le=3, description="The most contacts at one time.")
    min_force: float = Field(default=2.0, gt=0, le=100, description="A lighter push is not reported [N].")
    friction: float = Field(
        default=1.0, ge=0.1, le=3, description="The friction cone that no force may leave."
    )


class FlowSettings(_Group):
    model: str = Field(
        default="auto",
        description="'auto' takes the shipped model that fits the arm, if any; 'none' uses geometry alone; "
        "anything else is the path of a model from 'train'.",
    )
    provider: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="Where the model runs. 'auto' takes CUDA only if it works and is faster."
    )
    samples: int = Field(default=100, ge=10, le=2000, description="Pairs of points drawn in each call.")


class RegionSettings(_Group):
    file: str = Field(
        default="", description="A file of buttons, sliders and zones. It may be set while running."
    )
    thresholds: tuple[str, ...] = Field(
        default=(),
        description="Each NAME=NEWTONS overrides the file's threshold. They may be set while running.",
    )


class Settings(_Group):
    """All that can be set. A parameter's name is the path to it, such as `filter.min_force`."""

    urdf: str = Field(
        default="", description="The arm's URDF file. If empty, the nodes read `robot_description`."
    )
    joints: tuple[str, ...] = Field(
        default=(), description="The arm's joints. If empty, the chain whose joints are published."
    )
    use_base_wrench: bool = Field(
        default=True, description="Whether there is a force/torque sensor under the base."
    )
    use_joint_torques: bool = Field(
        default=True, description="Whether the joints have torque sensors. If not, efforts are ignored."
    )
    effort_sign: Sign = Field(
        default=1, description="1 if effort has the sign of inverse dynamics, -1 if the driver reverses it."
    )
    gravity: Triple = Field(default=(0.0, 0.0, -9.81), description="Gravity in the root link [m/s²].")
    calibration: str = Field(
        default="", description="A file from 'calibrate'. If empty, the URDF is the start."
    )
    seed: int = Field(default=0, ge=0, description="Seeds all sampling.")
    display_rate: float = Field(
        default=30.0, gt=0, le=200, description="Of the markers and the particles [Hz]."
    )
    topics: Topics = Topics()
    wrench_sensor: WrenchSensor = WrenchSensor()
    wrist_sensor: WristSensor = WristSensor()
    payload: Payload = Payload()
    tool: Tool = Tool()
    observer: ObserverSettings = ObserverSettings()
    filter: FilterSettings = FilterSettings()
    flow: FlowSettings = FlowSettings()
    regions: RegionSettings = RegionSettings()

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> "Settings":
        """From dotted names, as ROS has them."""
        known = dict(declared())
        nested: dict[str, Any] = {}
        for name, value in parameters.items():
            if name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                hint = f"Did you mean '{close[0]}'?" if close else f"The parameters are: {', '.join(known)}."
                raise SettingsError(f"Unknown parameter '{name}'. {hint}")
            group, _, leaf = name.rpartition(".")
            (nested.setdefault(group, {}) if group else nested)[leaf] = value
        try:
            return cls(**nested)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(part for part in first["loc"][:2] if isinstance(part, str))
            raise SettingsError(
                f"Parameter '{name}' cannot be {reprlib.repr(parameters[name])}. {first['msg']}. "
                f"{known[name].description}"
            ) from error

    def to_parameters(self) -> dict[str, Any]:
        return dict(flattened(self.model_dump(mode="json")))


def declared(group: type[BaseModel] = Settings, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Each parameter's dotted name and its declaration."""
    for name, field in group.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from declared(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def flattened(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value
