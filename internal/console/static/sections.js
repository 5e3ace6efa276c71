// The top navigation. A section's line here is all that adds its pages to the console.
import { eventGridViews } from "./eventgrid/views.js";
import { eventHubsViews } from "./eventhubs/views.js";
import { clusterView } from "./views/cluster.js";
import { entityView } from "./views/entity.js";
import { messageView } from "./views/message.js";
import { overview } from "./views/overview.js";
import { workflowViews } from "./workflows/views.js";

/** @typedef {(life: AbortSignal) => Node} View */

/** Each has its views by their names in the URL. Its link opens the first. @type {[label: string, views: Record<string, View>][]} */
export const sections = [
  ["Service Bus", { "": overview, entity: entityView, message: messageView }],
  ["Event Grid", eventGridViews],
  ["Event Hubs", eventHubsViews],
  ["Workflows", workflowViews],
  ["Cluster", { cluster: clusterView }],
];
