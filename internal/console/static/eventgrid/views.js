import { eventView } from "./event.js";
import { subscriptionView } from "./subscription.js";
import { topicsView, topicView } from "./topics.js";

export const eventGridViews = { eventgrid: topicsView, gridtopic: topicView, gridsubscription: subscriptionView, gridevent: eventView };
