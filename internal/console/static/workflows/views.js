import { instanceView } from "./instance.js";
import { overview } from "./overview.js";
import { runView } from "./run.js";
import { taskHubView, workflowView } from "./runs.js";

export const workflowViews = { workflows: overview, taskhub: taskHubView, instance: instanceView, workflow: workflowView, run: runView };
