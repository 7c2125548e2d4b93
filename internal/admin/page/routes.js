// The diagram: a row for each route, from its source through its store to its destinations.

import { Rate, chart, sum } from "./rates.js";
import { age, byId, bytes, clip, count, duration, element, plural, setText, showList } from "./view.js";

const total = { received: new Rate(), sent: new Rate(), chart: chart(), isFirst: true };
byId("rates").append(total.chart.node);
byId("search").addEventListener("input", applySearch);

export function showRoutes(status) {
  const troubles = Map.groupBy(status.troubles, (trouble) => trouble.route);
  const depths = new Map(Object.entries(status.source_depths));
  const routes = status.routes
    .map((route) => ({ ...route, troubles: troubles.get(route.name) ?? [], depth: depths.get(route.name), now: status.now }))
    .sort((a, b) => troubles.has(b.name) - troubles.has(a.name));
  showList(byId("routes"), routes, (route) => route.name, routeRow);
  applySearch();

  const rows = [...byId("routes").rows.values()], now = Date.parse(status.now);
  if (!total.isFirst) {
    total.received.add(sum(rows.map((row) => row.received)), now);
    total.sent.add(sum(rows.map((row) => row.sent)), now);
  }
  total.isFirst = false;
  const { peak, span } = total.chart.draw(now, total.received, total.sent);
  setText(byId("rate-in"), `${count(total.received.current)} in`);
  setText(byId("rate-out"), `${count(total.sent.current)} out`);
  setText(byId("peak"), `peak ${count(peak)}`);
  setText(byId("span"), `${duration(span)} ago`);
}

function applySearch() {
  const wanted = byId("search").value.toLowerCase(), rows = byId("routes").rows;
  let shown = 0;
  rows.forEach(({ node }, name) => {
    node.hidden = !name.toLowerCase().includes(wanted);
    shown += !node.hidden;
  });
  setText(byId("route-count"), wanted ? `${shown} of ${rows.size}` : `${rows.size}`);
}

const connectionText = ({ connected, standby }) => !connected && (standby ? "standing by" : "not connected");

function box() {
  const title = element("b", ""), detail = element("small", ""), node = element("div", "box", title, detail);
  const update = (name, isStuck, ...facts) => {
    setText(title, clip(name));
    setText(detail, facts.filter(Boolean).join(" · "));
    node.classList.toggle("stuck", isStuck);
  };
  return { node, update };
}

function arrow() {
  const node = element("small", "arrow"), rate = new Rate();
  const update = (passed, now) => {
    rate.count(passed, Date.parse(now));
    setText(node, `${count(rate.current)}/s`);
    node.classList.toggle("moving", rate.current > 0);
  };
  return { node, rate, update };
}

function routeRow() {
  const name = element("h3", ""), source = box(), intake = arrow(), middle = box(), destinations = element("div", "destinations");
  const sent = new Rate(), history = chart();
  const node = element("li", "route", element("div", "", name, history.node), source.node, intake.node, middle.node, destinations);
  const update = (route) => {
    const isStuck = (part) => route.troubles.some((trouble) => trouble.part === part), now = Date.parse(route.now);
    const tos = route.destinations ?? [], store = route.store;
    setText(name, clip(route.name));
    source.update("source", isStuck("source"),
      connectionText(route.source), route.depth !== undefined && `${count(route.depth)} waiting`, `${count(route.received)} received`);
    intake.update(route.received, route.now);
    middle.update(store ? "store" : "direct", isStuck("store") || isStuck("route"), route.paused && "paused",
      store ? `${bytes(store.bytes)} of ${bytes(store.max_bytes)}` : `${count(route.unacknowledged)} in flight`,
      route.roster?.holders && `${route.partitions?.length ?? 0} of ${plural(route.roster.holders.length, "partition")} here`,
      route.dropped && `${count(route.dropped)} dropped`, route.dead_lettered && `${count(route.dead_lettered)} dead-lettered`);
    showList(destinations, tos.map((to) => ({ to, route })), ({ to }) => to.name, destinationRow);
    sent.count(tos.reduce((all, to) => all + to.sent, 0), now);
    history.draw(now, intake.rate, sent);
  };
  return { node, update, received: intake.rate, sent };
}

function destinationRow() {
  const link = arrow(), place = box();
  const update = ({ to, route }) => {
    link.update(to.sent, route.now);
    place.update(to.name, route.troubles.some((trouble) => trouble.destination === to.name),
      connectionText(to.sink), to.paused && "paused", to.held_units && `${plural(to.held_units, "unit")} held`,
      to.pending && `${count(to.pending)} pending`, to.oldest_at && `oldest ${age(to.oldest_at, route.now)}`,
      `${count(to.sent)} sent`, to.dead_lettered && `${count(to.dead_lettered)} dead-lettered`, to.expired && `${count(to.expired)} expired`);
  };
  return { node: element("div", "destination", link.node, place.node), update };
}
