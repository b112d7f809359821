// Stands in for the example's agent.py, with the JavaScript client.
import { readFileSync } from "node:fs";
import { Action, Ros, Topic } from "roslib";

const ros = new Ros();
const connected = new Promise((resolve) => ros.on("connection", resolve));
await ros.connect("ws://ur5e.robot.writ:9090");
await connected;

// roslib does not pass on the result of a goal that has failed, so the reason comes from the gate's notices.
let notice;
new Topic({ ros, name: "/writ/notices", messageType: "std_msgs/msg/String" }).subscribe(({ data }) => (notice = data));
const controller = new Action({
  ros,
  name: "/joint_trajectory_controller/follow_joint_trajectory",
  actionType: "control_msgs/action/FollowJointTrajectory",
});
for (const goal of JSON.parse(readFileSync(0, "utf8"))) {
  const result = await new Promise((resolve) => {
    const failed = () => resolve({ error_code: notice.startsWith("stopped") ? -4 : -1, error_string: notice });
    controller.sendGoal(goal, resolve, () => {}, failed);
  });
  console.log(JSON.stringify(result));
}
ros.close();
