import { eventView, partitionView } from "./events.js";
import { hubsView, hubView } from "./hubs.js";

export const eventHubsViews = { eventhubs: hubsView, eventhub: hubView, partition: partitionView, hubevent: eventView };
