import { Unauthorized, call, hasToken, setToken, takeTokenFromURL } from "./api.js";
import { showHeld } from "./held.js";
import { showRoutes } from "./routes.js";
import { age, byId, clip, count, element, plural, setText, showList } from "./view.js";

const refreshMillis = 1000;
const main = document.querySelector("main");

function setVerdict(text, tone) {
  setText(byId("verdict"), text);
  byId("verdict").className = tone;
  document.title = text ? `${text} · router` : "router";
}

// showTroubles makes one line of a reason that many routes share, as they do when a broker is down.
function showTroubles(status) {
  const lines = [...Map.groupBy(status.troubles, (trouble) => `${trouble.part} ${trouble.text}`)].map(([key, alike]) => {
    const places = alike.slice(0, 3).map((trouble) => trouble.route + (trouble.destination ? ` → ${trouble.destination}` : ""));
    const [{ part, text, down_since }] = alike;
    return {
      key, text,
      // A source often waits for a destination, so the cause goes first.
      rank: !down_since ? 2 : part === "source" ? 1 : 0,
      where: places.join(", ") + (alike.length > 3 ? ` and ${count(alike.length - 3)} more` : ""),
      what: down_since ? `${part}, not connected for ${age(down_since, status.now)}` : part,
    };
  }).sort((a, b) => a.rank - b.rank);
  if (status.reload_error) {
    lines.unshift({ key: "reload", where: "The last reload was refused", what: "the config before it is still running", text: status.reload_error });
  }
  byId("stuck").hidden = lines.length === 0;
  showList(byId("troubles"), lines, (line) => line.key, () => {
    const where = element("b", ""), what = element("small", ""), why = element("p", "reason");
    const update = (line) => {
      setText(where, clip(line.where));
      setText(what, line.what);
      setText(why, clip(line.text, 2000));
    };
    return { node: element("li", "", where, what, why), update };
  });

  const stuck = new Set(status.troubles.map((trouble) => trouble.route)).size, routes = plural(status.routes.length, "route");
  if (stuck) setVerdict(`${stuck} of ${routes} ${stuck === 1 ? "needs" : "need"} attention`, "bad");
  else if (status.reload_error) setVerdict("The last reload was refused", "bad");
  else setVerdict(`Nothing is stuck in ${routes}`, "good");
}

function askForToken(refusal) {
  main.hidden = true;
  byId("login").hidden = false;
  setText(byId("refusal"), refusal);
  setVerdict("", "");
}

async function refresh() {
  try {
    const status = await call("GET", "status");
    byId("login").hidden = true;
    main.hidden = false;
    main.classList.remove("stale");
    setText(byId("version"), status.version);
    showTroubles(status);
    showRoutes(status);
    await showHeld(status).catch((error) => setText(byId("notice"), `The held units cannot be listed: ${clip(error.message)}`));
  } catch (error) {
    if (error instanceof Unauthorized) {
      setToken("");
      askForToken("The router refused the token. A generated one changes with each start.");
    } else {
      main.classList.add("stale");
      setVerdict(`The router does not answer (${clip(error.message, 100)})`, "bad");
    }
  }
}

byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  event.target.reset();
});
addEventListener("hashchange", takeTokenFromURL);
takeTokenFromURL();
if (!hasToken()) askForToken("");
for (;;) {
  if (hasToken()) await refresh();
  await new Promise((resolve) => setTimeout(resolve, hasToken() ? refreshMillis : 100));
}
