import { call } from "../lib/api.js";
import { canSign, fromKey, fromToken, parseConnectionString, use, wellKnown } from "../lib/auth.js";
import { div, h, patch } from "../lib/dom.js";
import { submitting } from "../ui/dialog.js";
import { field, input } from "../ui/fields.js";
import { callout, segments } from "../ui/widgets.js";

/** @import { Credential } from "../lib/auth.js" */

const secret = () => input("", { type: "password", required: true });

/** @returns {Record<string, {label: string, fields: HTMLElement[], read: () => Promise<Credential>}>} */
function methods() {
  const [connection, key, token] = [secret(), secret(), secret()];
  const name = input(wellKnown.name, { required: true });
  return {
    ...(canSign() && {
      connection: {
        label: "Connection string",
        fields: [field("Connection string", connection, "The server prints one when it starts.")],
        read: async () => fromKey(parseConnectionString(connection.value)),
      },
      key: {
        label: "Key",
        fields: [field("Key name", name), field("Key", key)],
        read: () => fromKey({ name: name.value.trim(), secret: key.value.trim() }),
      },
    }),
    token: {
      label: "Token",
      fields: [field("Token", token, "A bearer token, or a whole shared access signature.")],
      read: async () => fromToken(token.value.trim()),
    },
  };
}

/** @param {Credential} credential */
const check = async (credential) => call("GET", "/info", {}, { token: await credential() });

/** @param {AbortSignal} life @param {string} why the last token was refused @param {() => void} done */
export function signInView(life, why, done) {
  document.title = "Sign in · Peeklock";
  const all = methods();
  const [choice, fields, offer] = [div(""), div("stack"), div("")];
  const problem = h("div", { role: "alert" }, why && callout("warn", h("strong", {}, "You were signed out. "), why));
  let method = Object.keys(all)[0];

  /** @param {() => Promise<Credential>} read */
  const enter = (read) => submitting(problem, async () => {
    const credential = await read();
    await check(credential);
    use(credential);
    done();
  });

  /** @param {string} chosen */
  function choose(chosen) {
    method = chosen;
    patch(choice, canSign() && segments("Sign in with", Object.entries(all).map(([name, { label }]) => [name, label]), method, choose));
    fields.replaceChildren(...all[method].fields);
  }
  choose(method);

  if (canSign()) {
    fromKey(wellKnown).then(check).then(() => life.aborted || patch(offer, h("form", { class: "stack offer", onsubmit: enter(() => fromKey(wellKnown)) },
      h("button", {}, "Use the well-known key"),
      h("small", {}, "This server takes the emulator's published key."))),
    () => {}); // refused, as it should be on a shared server
  }

  return div("card signin stack",
    div("", h("h1", {}, "Sign in"), h("p", { class: "muted" }, "The console needs the Manage right on the whole namespace.")),
    !canSign() && callout("warn", "This page is not a secure context, so the browser will not sign with a key. Open it with https or as localhost, or paste a token."),
    h("form", { class: "stack", onsubmit: enter(() => all[method].read()) }, choice, fields, problem, h("button", { class: "primary" }, "Sign in")),
    offer,
    canSign() && h("small", {}, "A key never leaves this tab, and is not stored. It signs tokens that last 30 minutes."));
}
