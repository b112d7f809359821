"""Runs in the sandbox: sends the goals on its standard input one by one, and prints their results.

It is an ordinary roslibpy client. All that it knows of Writ is the gate's name.
"""

import json
import queue
import sys
from typing import Any

import roslibpy

ros = roslibpy.Ros("ur5e.robot.writ", 9090)
ros.run(timeout=60)
controller = roslibpy.ActionClient(ros, "/joint_trajectory_controller/follow_joint_trajectory", "control_msgs/action/FollowJointTrajectory")
results: queue.Queue[Any] = queue.Queue()
for goal in json.load(sys.stdin):
    controller.send_goal(roslibpy.Goal(goal), results.put, lambda _feedback: None, results.put)
    print(json.dumps(results.get(timeout=60)["values"]), flush=True)
ros.terminate()
