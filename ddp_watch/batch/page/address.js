// Keeps the filter and the sorts in the address's fragment, as in #user=ada&day=2026-03-01..2026-03-07&groups=-jobs.

const FILTERS = ["words", "owner", "cause", "user", "node", "day"];
const NO_FILTER = Object.fromEntries(FILTERS.map((name) => [name, ""]));

const setting = (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? "";

// An empty value removes a setting. `open` names a group to go to, and lasts only until the next change.
function addressWith(changes) {
  const settings = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries({ open: "", ...changes })) {
    if (value) settings.set(name, value);
    else settings.delete(name);
  }
  return `#${settings}`;
}

function change(changes, { replace = false } = {}) {
  const address = addressWith(changes);
  history[replace || address === (location.hash || "#") ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("hashchange"));
}

// Returns a link that changes the address, and then brings the element `target` into view.
function link(changes, target, ...children) {
  const click = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    change(changes);
    if (target) find(target).scrollIntoView();
  };
  return element("a", { href: addressWith(changes), click }, children);
}

// Returns the midnights of the first and the last day of the filter. An end that is open or unreadable is null.
function chosenDays() {
  const [from, to = from] = setting("day").split("..");
  const read = (text) => (/^\d{4}-\d\d-\d\d$/.test(text) ? Date.parse(text) / 60_000 : NaN);
  return [from, to].map(read).map((minute) => (Number.isNaN(minute) ? null : minute));
}

const daysSetting = (from, to) => (from === to ? from : `${from}..${to}`);
