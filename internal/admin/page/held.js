// The held units, and what an operator can do about each.

import { call } from "./api.js";
import { age, byId, clip, count, element, plural, setText, showList } from "./view.js";

const dialog = byId("unit");
byId("unit-close").addEventListener("click", () => dialog.close());

export async function showHeld(status) {
  const all = status.routes.reduce((n, route) => (route.destinations ?? []).reduce((n, to) => n + to.held_units, n + route.unreadable + Number(route.standstill ?? 0)), 0);
  const { units, queries } = all ? await call("GET", "held") : { units: [] };
  byId("held").hidden = units.length === 0;
  setText(byId("held-count"), units.length < all ? `the first ${units.length} of ${count(all)}` : `${units.length}`);
  showList(byId("units"), units.map((unit, i) => ({ ...unit, query: queries[i], now: status.now })),
    (unit) => JSON.stringify([unit.query, unit.message_id, unit.holds_route, unit.in_doubt]), unitRow);
}

const nameOf = (unit) => (unit.unit ? clip(unit.unit, 100) : "(no unit)");

function unitRow(unit) {
  const facts = element("small", ""), reason = element("p", "reason");
  const button = (label, act) => {
    const node = element("button", label.toLowerCase(), label);
    node.addEventListener("click", () => attempt(() => act(unit)));
    return node;
  };
  // A message that could not be read has nothing to show, and is never acknowledged.
  const buttons = unit.at_source && unit.unit !== "@source" ? [button("Retry", retry)] : [button("Message", open), button("Retry", retry), button("Skip", skip)];
  const update = (latest) => {
    const waiting = latest.holds_route ? "the whole route waits" : !latest.at_source && `${plural(latest.messages, "message")} waiting`;
    setText(facts, [`${clip(unit.route)} → ${clip(unit.destination ?? "at the source")}`, waiting, `for ${age(latest.since, latest.now)}`,
      latest.in_doubt && "may have arrived"].filter(Boolean).join(" · "));
    setText(reason, clip(latest.reason));
  };
  return { node: element("li", "unit", element("div", "", element("b", "", nameOf(unit)), facts, reason), element("div", "actions", ...buttons)), update };
}

// attempt shows what came of an action, where it has something to say.
async function attempt(action) {
  const outcome = await action().then((text) => ({ text }), (error) => ({ text: error.message, failed: true }));
  if (outcome.text) {
    setText(byId("notice"), clip(outcome.text));
    byId("notice").className = outcome.failed ? "bad" : "faint";
  }
}

// A long may have more digits than a JavaScript number keeps.
const keepDigits = (_, value, { source } = {}) => (typeof value === "number" && source ? JSON.rawJSON(source) : value);

async function fetchHeld(unit) {
  return (await call("GET", `held/show?${unit.query}`, keepDigits)).units[0];
}

// open shows a unit's message and, if it is given a question, acts only when that is confirmed.
async function open(unit, question) {
  const held = await fetchHeld(unit), { body, body_base64, ...headers } = held.message ?? {};
  setText(byId("unit-title"), nameOf(held));
  setText(byId("unit-reason"), clip(held.reason, 2000));
  setText(byId("unit-body"), clip(body_base64 ? `base64: ${body_base64}` : typeof body === "string" ? body : JSON.stringify(body) ?? "(no body)", 20_000));
  setText(byId("unit-headers"), clip(JSON.stringify(headers, null, 2), 20_000));
  setText(byId("unit-warning"), question?.warning ?? "");
  const confirm = byId("unit-confirm");
  confirm.hidden = !question;
  setText(confirm, question?.label ?? "");
  confirm.onclick = () => {
    dialog.close();
    attempt(async () => {
      // The dialog may have been open for long, and the unit be held by another message now.
      if (JSON.stringify((await fetchHeld(unit)).message) !== JSON.stringify(held.message)) {
        throw new Error(`Nothing was done: ${nameOf(unit)} is now held by another message.`);
      }
      return question.act();
    });
  };
  dialog.showModal();
}

function retry(unit) {
  const act = () => call("POST", `held/retry?${unit.query}`).then(() => `Trying ${nameOf(unit)} again. If it fails, it stays in the list.`);
  return unit.in_doubt ? open(unit, { act, label: "Send again", warning: "This message may have arrived. Sending it again can repeat it." }) : act();
}

function skip(unit) {
  const act = () => call("POST", `held/skip?${unit.query}`).then(() => `Discarded the failed message of ${nameOf(unit)}.`);
  return open(unit, { act, label: "Discard message", warning: "Skipping discards this message for good, so that the rest of its unit can go on." });
}
