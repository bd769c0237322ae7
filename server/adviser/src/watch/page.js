// Draws state.json once a second. All that comes from the server goes into text nodes, never into markup.
/* global AbortSignal, document, getSelection, navigator, setTimeout */

const SHORTEST_SPAN = 60;
const LONGEST_SPAN = 300;
const NONE = "–";

let state;
// The second of the chart that the pointer or the keyboard is on.
let picked;
let copied;

const byId = (id) => document.getElementById(id);

function element(tag, attributes, ...children) {
  const node = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

// Changes only what differs, so that the focus and a selection outlast an update.
function patch(parent, wanted) {
  wanted.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (!old.attributes) {
      if (old.data !== fresh.data) old.data = fresh.data;
    } else {
      for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
      patch(old, [...fresh.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

const show = (id, ...children) => patch(byId(id), [...element("div", {}, ...children).childNodes]);
const paragraph = (kind, ...children) => element("p", { class: kind }, ...children);
const badge = (tone, text) => element("span", { class: `badge ${tone}` }, text);
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const sum = (seconds, name) => seconds.reduce((total, second) => total + second[name], 0);

function count(number) {
  const short = { notation: "compact", maximumSignificantDigits: 3 };
  return number?.toLocaleString("en", number < 1e6 ? {} : short) ?? NONE;
}

// Each step is a unit and how many of it make the next.
function scaled(amount, steps) {
  if (amount == null) return NONE;
  for (const [index, [unit, next]] of steps.entries()) {
    if (amount < next) return `${amount.toFixed(index > 0 && amount < 100 ? 1 : 0)} ${unit}`;
    amount /= next;
  }
}

// prettier-ignore
const duration = (ms) => scaled(ms, [["ms", 1000], ["s", 60], ["min", 60], ["h", 24], ["days", Infinity]]);
// prettier-ignore
const bytes = (size) => scaled(size, [["B", 1024], ["KB", 1024], ["MB", 1024], ["GB", 1024], ["TB", Infinity]]);

// A column is its heading, what a row shows in it, and whether that is a number.
function table(rows, columns) {
  const kind = (isNumber) => (isNumber ? "number" : "");
  const headings = columns.map(([name, , isNumber]) =>
    element("th", { scope: "col", class: kind(isNumber) }, name),
  );
  const cells = (row) =>
    columns.map(([name, content, isNumber], index) => {
      const attributes = index ? { class: kind(isNumber), "data-label": name } : { scope: "row" };
      return element(index ? "td" : "th", attributes, ...[content(row)].flat());
    });
  const body = element("tbody", {}, ...rows.map((row) => element("tr", {}, ...cells(row))));
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body);
}

function lineToCopy(line) {
  const button = element(
    "button",
    { type: "button", title: `Copy ${line}` },
    copied === line ? "Copied" : "Copy",
  );
  return element("div", { class: "line" }, element("code", {}, line), button);
}

function showStatus(tone, status, heading, ...details) {
  byId("status").className = `badge ${tone}`;
  show("status", status);
  show("banner", heading && element("h2", {}, heading), ...details);
}

function drawStatus({ failure, refusals, hasRead, isMonitor, shapes, totals }) {
  const problems = [...new Set(failure ? [failure] : refusals)];
  const details = problems.map((problem) => paragraph("", element("code", {}, problem)));
  if (problems.some((problem) => problem.includes("NOPERM"))) {
    const user = problems.join().match(/NOPERM User ([\w.@-]+) /)?.[1] ?? "<user>";
    const commands = isMonitor ? "+info +monitor +pttl +select +client|list" : "+info +xadvise +xtop";
    const line = lineToCopy(`ACL SETUSER ${user} ${commands} +cluster|nodes${isMonitor ? " %R~*" : ""}`);
    const advice = paragraph("", "An administrator can allow it, and this page will then go on by itself:");
    showStatus("bad", "No permission", "This user may not see everything", ...details, advice, line);
  } else if (problems.some((problem) => problem.includes("password"))) {
    const advice = paragraph("", "Start herdless watch again with the right --user and --pass.");
    showStatus("bad", "No permission", "The server wants a valid log-in", ...details, advice);
  } else if (failure) {
    const advice = paragraph(
      "",
      "Trying again each second.",
      hasRead && " The figures below are the last that came.",
    );
    showStatus("bad", "Disconnected", "The server cannot be reached", ...details, advice);
  } else if (problems.length) {
    showStatus("bad", "Incomplete", "Some figures are missing", ...details);
  } else {
    showStatus(hasRead ? "good" : "", hasRead ? "Live" : "Connecting");
  }
  document.querySelector("main").hidden = !shapes && totals.memory === null;
  document.querySelector("main").classList.toggle("outdated", Boolean(failure));
}

function drawTotals({ totals, history, second, isMonitor }) {
  const minute = history.filter((past) => past.second > second - 60);
  const isRecent = sum(minute, "hits") + sum(minute, "misses") > 0;
  const [hits, misses] = ["hits", "misses"].map((name) => (isRecent ? sum(minute, name) : totals[name]));
  const hitRate = hits + misses ? `${(Math.floor((1000 * hits) / (hits + misses)) / 10).toFixed(1)}%` : NONE;
  const figure = (kind, name, value, detail) =>
    element(
      "div",
      { class: kind },
      element("dt", {}, name),
      element("dd", { class: "figure" }, value),
      element("dd", { class: "quiet" }, value !== NONE && detail),
    );
  const lead = totals.saved ? "lead gain" : "lead";
  const since = isMonitor ? "with herdless in its place" : "since the server started";
  show(
    "totals",
    figure(lead, isMonitor ? "Avoidable loads" : "Loads saved", count(totals.saved), since),
    figure(
      lead,
      isMonitor ? "Avoidable origin time" : "Origin time saved",
      duration(totals.savedMs),
      "the time of those loads",
    ),
    figure("", "Hit rate", hitRate, isRecent ? "last minute" : "in all"),
    figure(
      "",
      "Memory",
      bytes(totals.memory),
      totals.maxMemory ? `of ${bytes(totals.maxMemory)}` : "with no limit",
    ),
    figure("", "Evictions", count(totals.evictions), `${count(sum(minute, "evictions"))} last minute`),
  );
}

const span = () =>
  Math.min(LONGEST_SPAN, Math.max(1, Math.ceil(state.second / SHORTEST_SPAN)) * SHORTEST_SPAN);

function drawChart({ history, second, isMonitor, shapes, failure }) {
  const first = second - span() + 1;
  if (picked < first) picked = undefined;
  const seconds = history.filter((past) => past.second >= first);
  const most = Math.max(0, ...seconds.map((past) => past.loads + past.saved));
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(most, 10)));
  const top = [1, 2, 3, 4, 6, 8, 10].map((step) => step * magnitude).find((round) => round >= most);
  // One load among thousands saved must still show.
  const bar = (at, height) =>
    height ? `M${at - first + 0.1} 100v${-Math.max((100 * height) / top, 1)}h.8V100z` : "";
  const path = (kind, d) => element("path", { class: kind, d });
  const bars = (kind, height) => path(kind, seconds.map((past) => bar(past.second, height(past))).join(""));
  const axis = (kind, ...labels) =>
    element("div", { class: `axis ${kind}` }, ...labels.map((label) => element("span", {}, label)));
  const ago = (time) => (time % 60 ? `${time} s ago` : `${time / 60} min ago`);
  show(
    "chart",
    axis("up", `${count(top)}/s`, count(top / 2), "0"),
    element(
      "svg",
      { viewBox: `0 0 ${span()} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
      path("grid", [0, 50, 100].map((y) => `M0 ${y}H${span()}`).join("")),
      bars("saved", (past) => past.loads + past.saved),
      bars("loads", (past) => past.loads),
      path("picked", picked === undefined ? "" : bar(picked, top)),
    ),
    axis("along", ago(span()), ago(span() / 2), "now"),
    !most && paragraph("empty", shapes && !failure ? "No loads in this time" : "Not available"),
  );
  const counted = picked === undefined ? seconds : seconds.filter((past) => past.second === picked);
  const [loads, saved] = [sum(counted, "loads"), sum(counted, "saved")];
  const key = (kind, name, number) =>
    element("span", { class: `key ${kind}` }, `${name} `, element("b", {}, count(number)));
  show(
    "legend",
    picked !== undefined && element("span", {}, picked === second ? "Now" : ago(second - picked)),
    shapes && key("loads", isMonitor ? "Needed" : "Seen", loads),
    shapes && key("saved", isMonitor ? "With duplicates" : "Without protection", loads + saved),
  );
}

function protection({ isProtected, leaks, cause, line, condition }) {
  const [yes, no] = state.isMonitor
    ? ["Would be protected", "Would not be protected"]
    : ["Protected", "Not protected"];
  return [
    isProtected ? badge("good", cause ? `${yes} at expiry` : yes) : badge(leaks ? "bad" : "", no),
    (cause || condition) && paragraph("quiet", cause && `${sentence(cause)} `, condition),
    line && lineToCopy(line),
  ];
}

function drawShapes({ shapes, shapeCount, isMonitor }) {
  const order =
    shapeCount > shapes?.length ? `The worst ${shapes.length} of ${count(shapeCount)}` : "Worst first";
  show("shapes-count", shapeCount > 1 && `${order}, with all counts so far`);
  const none = "No miss yet. Keys show up here as your application reads them and they expire.";
  if (!shapes?.length) return show("shapes", paragraph("empty", shapes ? none : "Not available"));
  const duplicates = (shape) =>
    element("span", { class: shape.leaks ? "warning" : "" }, count(shape.duplicates));
  const columns = [
    ["Keys", (shape) => element("code", {}, shape.pattern)],
    ["Load time", (shape) => duration(shape.loadMs), true],
    ["Herd", (shape) => count(shape.herd || null), true],
    ["Loads", (shape) => count(shape.loads), true],
    ["Duplicates", duplicates, true],
    !isMonitor && ["Saved", (shape) => count(shape.saved), true],
    ["Protection", protection],
  ];
  show("shapes", table(shapes, columns.filter(Boolean)));
}

function drawAwaited({ totals, isMonitor, failure, awaited: last }) {
  const awaited = failure ? null : last;
  byId("awaited-section").hidden = isMonitor;
  show("awaited-count", awaited?.length && totals.waiters && `${count(totals.waiters)} in all`);
  if (!awaited?.length)
    return show("awaited", paragraph("empty", awaited ? "Nobody is waiting for a load." : "Not available"));
  const columns = [
    [
      "Key",
      ({ key, db }) => [element("code", {}, key), db && element("span", { class: "quiet" }, ` in db ${db}`)],
    ],
    ["Waiters", (key) => count(key.waiters), true],
    ["So far", (key) => duration(key.waitedMs), true],
  ];
  show("awaited", table(awaited, columns));
}

function health({ trouble, lag, role }) {
  if (trouble) return [badge("bad", "Down"), paragraph("quiet", trouble)];
  if (!lag) return role ? badge("good", "Up") : NONE;
  if (!lag.isOnline) return badge("bad", "Syncing");
  const silence = lag.seconds > 1 ? `, silent for ${lag.seconds} s` : "";
  return [
    badge(silence ? "bad" : "good", "Up"),
    ` ${lag.bytes ? `${bytes(lag.bytes)} behind` : "in sync"}${silence}`,
  ];
}

function drawNodes({ nodes }) {
  byId("nodes-section").hidden = !nodes.length;
  const columns = [
    ["Address", (node) => element("code", {}, node.name)],
    ["Role", (node) => node.role ?? NONE],
    ["State and lag", health],
  ];
  show("nodes", table(nodes, columns));
}

function draw() {
  document.title = `${state.title} · herdless`;
  document.body.classList.toggle("monitor", state.isMonitor);
  show("server", state.title, state.isMonitor && " by MONITOR");
  const inferred =
    "MONITOR shows no replies, so loads are inferred. It slows a busy server down while this runs.";
  show("note", state.isMonitor ? inferred : state.note);
  for (const part of [drawStatus, drawTotals, drawChart, drawShapes, drawAwaited, drawNodes]) part(state);
}

async function refresh() {
  const response = await fetch("state.json", { signal: AbortSignal.timeout(5000) }).catch(() => null);
  const latest = response?.ok && (await response.json().catch(() => null));
  setTimeout(refresh, 1000 - (Date.now() % 1000));
  if (latest) {
    state = latest;
    return draw();
  }
  const advice = paragraph("", "If it has stopped, start it again and open the new URL that it prints.");
  showStatus("bad", "Disconnected", "herdless watch does not answer", advice);
  document.querySelector("main").classList.add("outdated");
}

function pick(second) {
  picked =
    second === undefined ? undefined : Math.max(state.second - span() + 1, Math.min(state.second, second));
  drawChart(state);
}

byId("chart").addEventListener("pointermove", ({ clientX }) => {
  const { right, width } = byId("chart").querySelector("svg").getBoundingClientRect();
  pick(state.second - Math.floor(((right - clientX) / width) * span()));
});
byId("chart").addEventListener("keydown", ({ key }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) pick((picked ?? state.second) + step);
  if (key === "Escape") pick();
});
for (const leaving of ["pointerleave", "blur"]) byId("chart").addEventListener(leaving, () => pick());

document.addEventListener("click", async ({ target }) => {
  const code = target.closest("button")?.previousSibling;
  if (!code) return;
  try {
    await navigator.clipboard.writeText(code.textContent);
    [copied, target.textContent] = [code.textContent, "Copied"];
    setTimeout(() => (copied = undefined), 1500);
  } catch {
    // The browser keeps its clipboard to itself, so the user has to copy.
    getSelection().selectAllChildren(code);
  }
});

refresh();
