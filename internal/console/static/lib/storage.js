// A browser may forbid storage. The console then works, and remembers nothing.

/** @param {() => Storage} open */
function shelf(open) {
  return {
    /** @param {string} name */
    get(name) {
      try {
        return open().getItem(`peeklock.${name}`) ?? "";
      } catch {
        return "";
      }
    },
    /** @param {string} name @param {string} value empty removes it */
    set(name, value) {
      try {
        if (value) open().setItem(`peeklock.${name}`, value);
        else open().removeItem(`peeklock.${name}`);
      } catch {
        // See above.
      }
    },
  };
}

/** Kept for good, so never for a secret. */
export const preferences = shelf(() => localStorage);

/** Kept until the tab closes. */
export const thisTab = shelf(() => sessionStorage);
