"""The simulated reference arm under pushes, with the estimator and RViz."""

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription, Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from contact_flow_filter.files import PACKAGE, reference_urdf, share_directory
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    description = ParameterValue(reference_urdf().read_text("utf-8"), value_type=str)
    return LaunchDescription(
        [
            DeclareLaunchArgument("rviz", default_value="true", description="Start RViz."),
            DeclareLaunchArgument(
                "scenario", default_value="moving", description="steady, moving, together, triple or sliding."
            ),
            Node(
                package="robot_state_publisher",
                executable="robot_state_publisher",
                parameters=[{"robot_description": description, "publish_frequency": 60.0}],
            ),
            Node(
                package=PACKAGE,
                executable="sim_arm_node",
                parameters=[{"scenario": LaunchConfiguration("scenario")}],
                output="screen",
                on_exit=Shutdown(),
            ),
            IncludeLaunchDescription(
                str(share_directory() / "launch" / "contact_flow_filter.launch.py"),
                launch_arguments={"rviz": LaunchConfiguration("rviz")}.items(),
            ),
        ]
    )
