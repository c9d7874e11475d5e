// Draws status.json, an Overview (proto/farshore/internal/v1/overview.proto), where 64-bit numbers
// are strings. Names and messages come from users, so nothing here ever parses markup.
"use strict";

const POLL_MS = 2000;
const TIMEOUT_MS = 10000;
const MAX_ROWS = 200;
// A young device's chart fills from the right, rather than stretching a few samples.
const MIN_SAMPLES = 30;

const JOB_COLORS = { running: "busy", succeeded: "good", failed: "bad", "timed out": "bad" };

// Strings and numbers among `children` become text nodes.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const span = (className, ...children) => element("span", className, ...children);
const code = (text) => element("code", "", text);
const count = (number) => Number(number).toLocaleString("en");
const percent = (share) => `${Math.round(100 * share) || 0}%`;
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const sum = (items, value) => items.reduce((total, item) => total + Number(value(item) ?? 0), 0);
// "JOB_STATE_TIMED_OUT" is "timed out".
const words = (name) =>
  String(name)
    .replace(/^(JOB_STATE|VERDICT)_/, "")
    .replaceAll("_", " ")
    .toLowerCase();

function bytes(number) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let value = Number(number);
  let unit = 0;
  for (; value >= 1024; unit++) value /= 1024;
  return `${Number(value.toFixed(value < 100 ? 1 : 0))} ${units[unit]}`;
}

function duration(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${Math.round(seconds / 3600)} h`;
}

// `parts` maps a color to its share, from 0 to 1.
function bar(parts) {
  const pieces = Object.entries(parts).map(([color, share]) => {
    const piece = span(color);
    piece.style.width = `${100 * Math.min(1, share)}%`;
    return piece;
  });
  return element("div", "bar", ...pieces);
}

const row = (...cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell)));

// `draw` gives an item's row, or its rows.
function table(noun, headings, items, draw) {
  if (items.length === 0) return [element("p", "faint", `No ${noun}.`)];
  const head = element("tr", "", ...headings.map((heading) => element("th", "", heading)));
  const nodes = [element("table", "", head, ...items.slice(0, MAX_ROWS).flatMap(draw))];
  if (items.length > MAX_ROWS) {
    nodes.push(element("p", "faint", `And ${count(items.length - MAX_ROWS)} more.`));
  }
  return nodes;
}

function summary({ workers, devices, tenants, blobHeldBytes, blobCapacity, onlyTenant }) {
  const total = (value) => sum(Object.values(tenants), value);
  const tiles = [
    ["Workers", count(workers.length)],
    ["Devices", count(devices.length)],
    ["Sessions", count(total((tenant) => tenant.use?.sessions))],
    ["Queued opens", count(total((tenant) => tenant.queuedOpens))],
    ["Queued tasks", count(total((tenant) => tenant.use?.queuedTasks))],
  ];
  if (!onlyTenant) tiles.push(["Blob store held", percent(blobHeldBytes / blobCapacity)]);
  return tiles.map(([label, value]) =>
    element("div", "card", span("faint", label), element("strong", "", value)),
  );
}

function useChart({ busyHistory, memoryHistory }, sampleSeconds, memory) {
  const steps = Math.max(MIN_SAMPLES, busyHistory.length - 1);
  const left = steps - busyHistory.length + 1;
  const points = (history) => history.map((share, i) => `${left + i},${1 - share}`).join(" ");
  const busy = points(busyHistory);
  const period = duration(steps * sampleSeconds);
  const chart = svg(
    "svg",
    {
      viewBox: `0 0 ${steps} 1`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `Busy time and memory use over the last ${period}`,
    },
    svg("polygon", { class: "busy", points: `${left},1 ${busy} ${steps},1` }),
    svg("polyline", { class: "warn", points: points(memoryHistory) }),
    svg("polyline", { class: "busy", points: busy }),
  );
  const legend = element(
    "div",
    "spread",
    span("faint", `last ${period}`),
    span("busy", `${percent(busyHistory.at(-1) ?? 0)} busy`),
    memory,
  );
  return [chart, legend];
}

// A tenant gets no history, since that would show the others' work.
function devices({ devices, sampleSeconds, onlyTenant }) {
  if (devices.length === 0) return [element("p", "card faint", "No devices.")];
  return devices.map((device) => {
    const memory = span("warn", `${bytes(device.memoryUsed)} of ${bytes(device.memory)}`);
    return element(
      "div",
      "card",
      element("strong", "", device.name),
      element("div", "spread faint", code(device.id), plural(device.sessions, "session")),
      ...(onlyTenant ? [memory] : useChart(device, sampleSeconds, memory)),
    );
  });
}

const JOB_HEADINGS = ["Name", "Id", "Tenant", "State", "Progress", "Failed", "Cached", "Time"];

function jobRows({ tenant, job, failures }) {
  const state = words(job.state);
  const end = job.endTime ? Date.parse(job.endTime) : Date.now();
  const progress = element(
    "div",
    "",
    `${count(job.succeeded + job.failed)} of ${count(job.tasks)}`,
    bar({ good: job.succeeded / job.tasks, bad: job.failed / job.tasks }),
  );
  const main = row(
    span("prose", job.name),
    code(job.jobId),
    tenant,
    span(JOB_COLORS[state] ?? "faint", state),
    progress,
    span(job.failed ? "bad" : "", count(job.failed)),
    count(job.cached),
    duration((end - Date.parse(job.createTime)) / 1000),
  );
  const notes = failures.map(({ task, name, verdict, message }) =>
    span(
      "prose faint",
      span("bad", `${name || `task ${task}`}: ${words(verdict)}. `),
      code(message),
    ),
  );
  if (job.waitingFor) notes.unshift(span("prose warn", `Waiting: ${job.waitingFor}`));
  if (notes.length === 0) return main;
  const details = row(element("div", "", ...notes));
  details.firstChild.colSpan = JOB_HEADINGS.length;
  return [main, details];
}

// Those that run come first, and then the newest.
function jobs({ jobs }) {
  const ended = ({ job }) => Number(job.state !== "JOB_STATE_RUNNING");
  const created = ({ job }) => Date.parse(job.createTime);
  const sorted = jobs.toSorted((a, b) => ended(a) - ended(b) || created(b) - created(a));
  return table("jobs", JOB_HEADINGS, sorted, jobRows);
}

function tenantRow([name, { use, quota, queuedOpens, tasksSucceeded, tasksFailed }]) {
  const gauge = (resource, format) => {
    const used = Number(use?.[resource] ?? 0);
    const limit = Number(quota?.[resource] ?? 0);
    if (limit === 0) return format(used);
    const color = used >= limit ? "bad" : "busy";
    return element(
      "div",
      "",
      `${format(used)} of ${format(limit)}`,
      bar({ [color]: used / limit }),
    );
  };
  return row(
    name,
    gauge("sessions", count),
    gauge("deviceMemory", bytes),
    gauge("storedBytes", bytes),
    gauge("queuedTasks", count),
    count(queuedOpens),
    `${count(tasksSucceeded)} succeeded, ${count(tasksFailed)} failed`,
  );
}

function tenants({ tenants }) {
  return table(
    "tenants",
    ["Tenant", "Sessions", "Device memory", "Stored", "Queued tasks", "Queued opens", "Tasks"],
    Object.entries(tenants).sort(([a], [b]) => a.localeCompare(b)),
    tenantRow,
  );
}

/** What a session waits for, or what it keeps others waiting for. */
function remark({ holdingDevice, waitingFor, pinnedReason }) {
  if (holdingDevice) return `has held the device for ${parseFloat(holdingDevice).toFixed(1)} s`;
  return waitingFor || (pinnedReason ? `pinned, since ${pinnedReason}` : "");
}

function sessions({ sessions }) {
  const headings = ["Session", "Tenant", "Device", "Memory", "Batches", "Kind", "Job"];
  return table("sessions", headings, sessions, ({ tenant, session }) =>
    row(
      code(session.sessionId),
      tenant,
      element("div", "", code(session.device), span("prose warn", remark(session))),
      bytes(session.memoryUsed),
      count(Math.max(0, session.nextSequence - 1)),
      ["exclusive", "recoverable", "pinned"].filter((kind) => session[kind]).join(", ") || "plain",
      code(session.jobId),
    ),
  );
}

function workers({ workers, devices, workersLost, onlyTenant }) {
  const forAdmin = (cell) => (onlyTenant ? [] : [cell]);
  const headings = ["Worker", "Address", "Version", "State", "Sessions"];
  headings.push(...forAdmin("Compilations"));
  const nodes = table("workers", headings, workers, (worker) =>
    row(
      code(worker.id),
      worker.address,
      worker.version,
      worker.draining ? span("warn", "draining") : span("good", "ready"),
      count(sum(devices, (device) => (device.worker === worker.id ? device.sessions : 0))),
      ...forAdmin(count(worker.compilations)),
    ),
  );
  if (Number(workersLost) > 0) {
    nodes.push(
      element("p", "warn", `${count(workersLost)} lost since this scheduler took the lead.`),
    );
  }
  return nodes;
}

function scope({ version, leading, onlyTenant }) {
  if (!leading) return [version];
  return [`${version} · ${onlyTenant ? `tenant ${onlyTenant}` : "all tenants"}`];
}

// Leaves what has not changed alone, so that text in it stays selected.
function fill(id, nodes) {
  const old = document.getElementById(id);
  const next = old.cloneNode();
  next.append(...nodes);
  if (!next.isEqualNode(old)) old.replaceChildren(...next.childNodes);
}

function notify(text) {
  fill("notice", [text]);
  document.getElementById("notice").hidden = !text;
}

function draw(overview) {
  fill("scope", scope(overview));
  document.querySelector("main").hidden = !overview.leading;
  if (!overview.leading) {
    notify("This scheduler stands by. The one that leads has the cluster's status.");
    return;
  }
  const problem = overview.catalogProblem;
  notify(problem ? `Calls that have to write fail, and the others go on: ${problem}` : "");
  const sections = { summary, devices, jobs, tenants, sessions, workers };
  for (const [id, section] of Object.entries(sections)) fill(id, section(overview));
}

async function load() {
  // fetch() refuses a URL with a password, which a relative one inherits from the page's.
  const url = new URL("status.json", location.origin + location.pathname);
  let response;
  try {
    response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.ok) return await response.json();
  } catch {
    throw new Error("The scheduler cannot be reached.");
  }
  if (response.status === 401 || response.status === 403) {
    throw new Error("The scheduler refuses this token. Reload the page to give another.");
  }
  throw new Error(`The scheduler answers with HTTP status ${response.status}.`);
}

async function poll() {
  let drawnAt;
  for (;;) {
    let stale = false;
    try {
      draw(await load());
      drawnAt = new Date();
    } catch (error) {
      stale = true;
      notify(error.message + (drawnAt ? ` This is from ${drawnAt.toLocaleTimeString()}.` : ""));
    }
    document.querySelector("main").classList.toggle("stale", stale);
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

poll();
