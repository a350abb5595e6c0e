"""The simulated reference arm under pushes, with the estimator and RViz."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

PACKAGE = "contact_flow_filter"


def generate_launch_description() -> LaunchDescription:
    share = Path(get_package_share_directory(PACKAGE))
    description = ParameterValue((share / "urdf" / "reference_arm.urdf").read_text("utf-8"), value_type=str)
    rviz, namespace = LaunchConfiguration("rviz"), LaunchConfiguration("namespace")
    actions = [
        DeclareLaunchArgument("rviz", default_value="true", description="Start RViz."),
        DeclareLaunchArgument(
            "scenario", default_value="moving", description="steady, moving, together, triple or sliding."
        ),
        DeclareLaunchArgument("namespace", default_value="", description="Of the nodes and their topics."),
        Node(
            package="robot_state_publisher",
            executable="robot_state_publisher",
            namespace=namespace,
            parameters=[{"robot_description": description, "publish_frequency": 60.0}],
            # It is here for RViz's transforms. A second description would make the nodes start again.
            remappings=[("robot_description", "~/robot_description")],
            condition=IfCondition(rviz),
        ),
        Node(
            package=PACKAGE,
            executable="sim_arm_node",
            namespace=namespace,
            arguments=[
                "--param=await_contacts:=true",
                ["--param=scenario:=", LaunchConfiguration("scenario")],
            ],
            output="both",
        ),
        IncludeLaunchDescription(
            str(share / "launch" / "contact_flow_filter.launch.py"),
            launch_arguments={"rviz": rviz, "namespace": namespace}.items(),
        ),
    ]
    return LaunchDescription([GroupAction(actions)])
