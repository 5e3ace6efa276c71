// Makes the Authorization header. A key stays in this page's memory, in a form that
// scripts cannot read back. Only a token is stored, so that a reload stays signed in.
import { thisTab } from "./storage.js";

export const wellKnown = { name: "RootManageSharedAccessKey", secret: "SAS_KEY_VALUE" };

const tokenSeconds = 30 * 60;
const utf8 = new TextEncoder();

/** @typedef {() => Promise<string>} Credential */

/** @type {Credential | undefined} */
let current = thisTab.get("token") ? async () => thisTab.get("token") : undefined;
let skew = 0;

/** Tokens expire by the server's system clock, which a browser's may be far from. @param {string | null} date a Date header */
export function noteServerDate(date) {
  skew = Date.parse(date ?? "") - Date.now() || 0;
}

/** Browsers keep WebCrypto from pages that are neither on https nor on localhost. */
export const canSign = () => isSecureContext;

/** @param {{name: string, secret: string}} key @returns {Promise<Credential>} */
export async function fromKey({ name, secret }) {
  const key = await crypto.subtle.importKey("raw", utf8.encode(secret), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  return async () => {
    const audience = encodeURIComponent(`${location.origin}/`);
    const expiry = Math.floor((Date.now() + skew) / 1000) + tokenSeconds;
    const mac = await crypto.subtle.sign("HMAC", key, utf8.encode(`${audience}\n${expiry}`));
    const signature = encodeURIComponent(btoa(String.fromCharCode(...new Uint8Array(mac))));
    return `SharedAccessSignature sr=${audience}&sig=${signature}&se=${expiry}&skn=${encodeURIComponent(name)}`;
  };
}

/** @param {string} token a bearer token or a whole shared access signature @returns {Credential} */
export function fromToken(token) {
  if (!/^[ -~]+$/.test(token)) throw new Error("A token is one line of ASCII. Check what was pasted.");
  return async () => (/^(Bearer|SharedAccessSignature) /i.test(token) ? token : `Bearer ${token}`);
}

/** @param {string} text */
export function parseConnectionString(text) {
  const [name, secret] = ["SharedAccessKeyName", "SharedAccessKey"].map((part) => new RegExp(`(?:^|;)\\s*${part}\\s*=([^;]*)`, "i").exec(text)?.[1].trim());
  if (!name || !secret) throw new Error("The connection string needs both SharedAccessKeyName and SharedAccessKey.");
  return { name, secret };
}

/** @param {Credential | undefined} credential none signs out */
export function use(credential) {
  current = credential;
  thisTab.set("token", "");
}

export const isSignedIn = () => current !== undefined;

export async function authorization() {
  const credential = current;
  const header = await credential?.();
  if (header && credential === current) thisTab.set("token", header);
  return header;
}
