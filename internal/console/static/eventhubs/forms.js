// The dialogs that change event hubs.
import { change } from "../lib/api.js";
import { div } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { href } from "../lib/route.js";
import { propertyEditor } from "../forms/properties.js";
import { confirmLoss, openDialog, toast } from "../ui/dialog.js";
import { field, input, textarea } from "../ui/fields.js";

export function createHub() {
  const [name, retention, groups] = [input("", { required: true, autofocus: true }), input("1d", { required: true }), input()];
  const partitions = input("4", { type: "number", min: 1, max: 1024, required: true });
  openDialog({
    title: "New event hub", action: "Create",
    async submit() {
      /** @type {Wire.EventHub} */
      const hub = await change("POST", "/eventhubs", {}, {
        name: name.value.trim(), partitionCount: Number(partitions.value), retention: retention.value.trim(),
        consumerGroups: groups.value.split(",").map((each) => each.trim()).filter(Boolean),
      });
      location.hash = href("eventhub", { hub: hub.name });
    },
  }, field("Name", name),
  div("grid", field("Partitions", partitions, "This cannot change later."), field("Retention", retention, "Such as 12h or 7d, up to 90d.")),
  field("Consumer groups", groups, "With commas between them. $Default is always there."));
}

/** @param {Wire.EventHub} hub */
export const deleteHub = (hub) => confirmLoss(`Delete ${hub.name}?`, `Its ${plural(hub.events, "event")} will be deleted, and its readers detached.`, "Delete", async () => {
  await change("DELETE", "/eventhub", { hub: hub.name });
  location.hash = href("eventhubs");
});

/** @param {string} hub @param {string} current */
export function changeRetention(hub, current) {
  const retention = input(current, { required: true, autofocus: true });
  openDialog({ title: `Retention of ${hub}`, action: "Save", submit: () => change("PATCH", "/eventhub", { hub }, { retention: retention.value.trim() }) },
    field("Keep events for", retention, "Such as 12h or 7d, up to 90d. Older events are deleted at once, for good."));
}

/** @param {string} hub */
export function addGroup(hub) {
  const name = input("", { required: true, autofocus: true });
  openDialog({ title: `New consumer group of ${hub}`, action: "Add", submit: () => change("POST", "/eventhub/groups", { hub }, { name: name.value.trim() }) }, field("Name", name));
}

/** @param {string} hub @param {Wire.ConsumerGroup} group */
export const removeGroup = (hub, { name, readers }) =>
  confirmLoss(`Delete ${name}?`, `Its ${plural(readers, "reader")} will be detached. The events stay.`, "Delete", () => change("DELETE", "/eventhub/groups", { hub, group: name }));

/** @param {string} hub @param {string} [partitionId] */
export function sendEvent(hub, partitionId) {
  const body = textarea("", { rows: 7, autofocus: true });
  const [partition, key, id, type] = [input(partitionId, { type: "number", min: 0, placeholder: "Each in turn" }), input(), input(), input()];
  const properties = propertyEditor();
  openDialog({
    title: `Send to ${hub}`, action: "Send", wide: true,
    async submit() {
      const sent = await change("POST", "/eventhub/events", { hub }, {
        partition: partition.value, partitionKey: key.value, events: [{ body: body.value, messageId: id.value, contentType: type.value, properties: properties.read() }],
      });
      toast(`Sent #${sent.firstSequenceNumber} to partition ${sent.partition} of ${hub}`);
    },
  }, field("Body", body), div("grid", field("Partition", partition), field("Or a partition key", key), field("Message id", id), field("Content type", type)), properties.element);
}
