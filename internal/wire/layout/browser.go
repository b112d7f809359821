package layout

// PipeTool is the name under which the agent's program starts Chromium.
const PipeTool = "writ-pipe"
