// What the router says comes partly from messages, so it only ever becomes text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// setText leaves unchanged text alone, so that it can be selected and copied.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// showList keeps a row for each key, so that focus and clicks survive a refresh.
// makeRow(item) returns {node, update(item)}.
export function showList(list, items, keyOf, makeRow) {
  const before = list.rows ?? new Map();
  list.rows = new Map();
  for (const item of items) {
    const key = keyOf(item), row = before.get(key) ?? makeRow(item);
    before.delete(key);
    list.rows.set(key, row);
    row.update(item);
  }
  before.forEach((row) => row.node.remove());
  let next = list.firstChild;
  for (const { node } of list.rows.values()) {
    if (node === next) next = next.nextSibling;
    else list.insertBefore(node, next);
  }
}

// clip cuts long text, and spells out characters that are invisible or reorder their neighbours.
export function clip(text, most = 500) {
  const shown = text.slice(0, most).replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return text.length > most ? `${shown}… (${count(text.length - most)} more characters)` : shown;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const count = (n) => compact.format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${+(n / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(millis) {
  const seconds = Math.max(0, Math.round(millis / 1000));
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const age = (since, now) => duration(Date.parse(now) - Date.parse(since));
