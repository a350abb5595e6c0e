"""ROS's message classes, for the builders in `messages`."""

from types import SimpleNamespace

from builtin_interfaces.msg import Duration
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import InertiaStamped, Point, Transform, Wrench
from sensor_msgs.msg import Joy, MultiDOFJointState, PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

_CLASSES = (
    ColorRGBA, DiagnosticStatus, Duration, Header, InertiaStamped, Joy, KeyValue, Marker, MarkerArray,
    MultiDOFJointState, Point, PointCloud2, PointField, Transform, Wrench,
)  # fmt: skip
TYPES = SimpleNamespace(**{kind.__name__: kind for kind in _CLASSES})
