// Draws status.json, an Overview (proto/farshore/internal/v1/overview.proto), where 64-bit numbers
// are strings. Names and messages come from users, so nothing here ever parses markup.
"use strict";

/* global patch */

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

// The key lets patch() follow the node from one refresh to the next.
function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

const note = (className, text) => element("p", `note ${className}`, text);
const lines = (...parts) => element("div", "", ...parts.map((part) => span("line", part)));

// `columns` maps a heading to the function that draws an item's cell. `details` gives any nodes
// for a further row, as wide as the table.
function table(items, keyOf, columns, details = () => []) {
  const headings = Object.keys(columns);
  const head = element("tr", "", ...headings.map((heading) => element("th", "", heading)));
  const bodies = items.map((item) => {
    const cells = headings.map((heading) => {
      const cell = element("td", "", columns[heading](item));
      cell.dataset.label = heading;
      if (!cell.textContent) cell.className = "blank";
      return cell;
    });
    const body = element("tbody", "", element("tr", "", ...cells));
    const wide = element("td", "", ...details(item));
    wide.colSpan = headings.length;
    if (wide.hasChildNodes()) body.append(element("tr", "", wide));
    return keyed(keyOf(item), body);
  });
  return element("table", "", element("thead", "", head), ...bodies);
}

// A table of the first MAX_ROWS items, which says how many more there are.
function listing(noun, items, keyOf, columns) {
  if (items.length === 0) return [element("p", "faint", `No ${noun}s.`)];
  const nodes = [table(items.slice(0, MAX_ROWS), keyOf, columns)];
  if (items.length > MAX_ROWS) {
    nodes.push(note("faint", `Left out: the last ${plural(items.length - MAX_ROWS, noun)}.`));
  }
  return nodes;
}

// The seconds between two of the scheduler's timestamps. The browser's clock may differ from it.
const between = (start, end) => (Date.parse(end) - Date.parse(start)) / 1000;
const drainingIds = (workers) => new Set(workers.filter((w) => w.draining).map((w) => w.id));

function owner({ tokenId, tokenNote, host, address } = {}) {
  const where = host || address;
  if (!tokenId) return span("prose", where || "unknown");
  return span("prose", `${tokenNote || `token ${tokenId}`} on ${where}`);
}

function summary(overview) {
  const { workers, lostWorkers, devices, sessions, tenants, onlyTenant } = overview;
  const total = (value) => sum(Object.values(tenants), value);
  const draining = drainingIds(workers);
  const drainingDevices = sum(devices, (device) => draining.has(device.worker));
  const parked = sum(sessions, ({ session }) => session.parked);
  const tiles = [
    [
      "Ready workers",
      count(workers.length - draining.size),
      { draining: draining.size, lost: lostWorkers.length },
    ],
    ["Ready devices", count(devices.length - drainingDevices), { draining: drainingDevices }],
    ["Sessions", count(sessions.length - parked), { parked }],
    ["Queued opens", count(total((tenant) => tenant.queuedOpens))],
    ["Queued tasks", count(total((tenant) => tenant.use?.queuedTasks))],
  ];
  if (!onlyTenant) {
    tiles.push(["Blob store held", percent(overview.blobHeldBytes / overview.blobCapacity)]);
  }
  return tiles.map(([label, value, besides = {}]) => {
    const others = Object.entries(besides)
      .filter(([, number]) => number > 0)
      .map(([state, number]) => `${count(number)} ${state}`);
    const remark = span("warn", others.length > 0 ? `and ${others.join(", ")}` : "");
    return element("div", "card", span("faint", label), element("strong", "", value), remark);
  });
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
      "aria-label": `Busy time and memory taken over the last ${period}`,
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

// A tenant sees only its own sessions, and no history, since that would show the others' work.
function devices({ devices, workers, sampleSeconds, onlyTenant }) {
  if (devices.length === 0) return [element("p", "card faint", "No devices.")];
  const draining = drainingIds(workers);
  const byHardware = Map.groupBy(devices, (device) => device.hardware);
  return devices.map((device) => {
    const { id, memory, memoryTaken, memoryReserved, memoryUsed } = device;
    const by = onlyTenant ? " by your tenant" : "";
    const taken = span("warn", `${bytes(memoryTaken)} of ${bytes(memory)} taken${by}`);
    const siblings = byHardware.get(device.hardware).filter((other) => other !== device);
    const card = element(
      "div",
      "card",
      element("strong", "", device.name),
      span("warn", draining.has(device.worker) ? " draining" : ""),
      element("div", "spread faint", code(id), plural(device.sessions, "session")),
      ...(onlyTenant ? [taken] : useChart(device, sampleSeconds, taken)),
      bar({ warn: memoryTaken / memory }),
      element(
        "div",
        "spread faint",
        `${bytes(memoryReserved)} reserved, ${bytes(memoryUsed)} in use`,
      ),
      ...siblings.map((other) => note("faint", `Shares its memory with ${other.id}.`)),
    );
    return keyed(id, card);
  });
}

function jobDetails({ tenant, job, failures }) {
  const notes = failures.map(({ task, name, verdict, message }) => {
    const heading = span("bad", `${name || `task ${task}`}: ${words(verdict)}. `);
    return keyed(task, span("prose faint", heading, code(message)));
  });
  if (job.waitingFor) notes.unshift(span("prose warn", `Waiting: ${job.waitingFor}`));
  if (job.cancelReason) notes.unshift(span("prose warn", job.cancelReason));
  if (job.failed > failures.length) {
    const more = plural(job.failed - failures.length, "more failure");
    const command = code(`farshore jobs failures ${job.jobId}`);
    notes.push(
      element(
        "p",
        "note faint",
        `Left out: ${more}. `,
        command,
        ` lists all, with a token of ${tenant}.`,
      ),
    );
  }
  return notes;
}

// Such as "Left out: 3 jobs (1 failed, 2 succeeded)." Nothing if the table has every job.
function jobsLeftOut(shown, { tenants, onlyTenant }) {
  const left = new Map();
  const add = (state, number) => left.set(words(state), (left.get(words(state)) ?? 0) + number);
  for (const tenant of Object.values(tenants)) {
    for (const [state, number] of Object.entries(tenant.jobs)) add(state, number);
  }
  for (const { job } of shown) add(job.state, -1);
  const states = [...left].filter(([, number]) => number > 0).sort();
  if (states.length === 0) return [];
  const total = plural(
    sum(states, ([, number]) => number),
    "job",
  );
  const parts = states.map(([state, number]) => `${count(number)} ${state}`).join(", ");
  const command = code(onlyTenant ? "farshore jobs" : "farshore jobs --all-tenants");
  return [element("p", "note faint", `Left out: ${total} (${parts}). `, command, " lists all.")];
}

// The running ones come first, newest first, and then those that ended last.
function jobs(overview) {
  if (overview.jobs.length === 0) return [element("p", "faint", "No jobs.")];
  const latest = (time) =>
    overview.jobs
      .filter(({ job }) => time(job))
      .sort((a, b) => between(time(a.job), time(b.job)))
      .slice(0, MAX_ROWS);
  const shown = [
    ...latest((job) => !job.endTime && job.createTime),
    ...latest((job) => job.endTime),
  ];
  const columns = {
    Name: ({ job }) => span("prose", job.name || "(no name)"),
    State: ({ job }) => span(JOB_COLORS[words(job.state)] ?? "faint", words(job.state)),
    Id: ({ job }) => code(job.jobId),
    Tenant: ({ tenant }) => span("prose", tenant),
    Owner: ({ job }) => owner(job.owner),
    Progress: ({ job }) =>
      element(
        "div",
        "",
        `${count(job.succeeded + job.failed)} of ${count(job.tasks)}`,
        bar({ good: job.succeeded / job.tasks, bad: job.failed / job.tasks }),
      ),
    Failed: ({ job }) => span(job.failed ? "bad" : "", count(job.failed)),
    Cached: ({ job }) => count(job.cached),
    Time: ({ job }) => duration(between(job.createTime, job.endTime ?? overview.time)),
  };
  return [
    table(shown, ({ job }) => job.jobId, columns, jobDetails),
    ...jobsLeftOut(shown, overview),
  ];
}

function tenants({ tenants, jobLifetimeDays }) {
  const gauge =
    (resource, format) =>
    ({ use, quota }) => {
      const used = Number(use?.[resource] ?? 0);
      const limit = Number(quota?.[resource] ?? 0);
      if (limit === 0) return format(used);
      const share = bar({ [used >= limit ? "bad" : "busy"]: used / limit });
      return element("div", "", `${format(used)} of ${format(limit)}`, share);
    };
  const all = Object.entries(tenants).map(([name, tenant]) => ({ name, ...tenant }));
  all.sort((a, b) => a.name.localeCompare(b.name));
  return listing("tenant", all, ({ name }) => name, {
    Tenant: ({ name }) => span("prose", name),
    Sessions: gauge("sessions", count),
    "Device memory": gauge("deviceMemory", bytes),
    Stored: gauge("storedBytes", bytes),
    "Queued tasks": gauge("queuedTasks", count),
    "Queued opens": ({ queuedOpens }) => count(queuedOpens),
    [`Tasks (last ${jobLifetimeDays} days)`]: ({ keptSucceeded, keptFailed }) =>
      `${count(keptSucceeded)} succeeded, ${count(keptFailed)} failed`,
  });
}

/** What a session waits for, or what it keeps others waiting for. */
function remark({ holdingDevice, waitingFor, pinnedReason }) {
  if (holdingDevice) return `has held the device for ${parseFloat(holdingDevice).toFixed(1)} s`;
  if (waitingFor) return `waits for ${waitingFor}`;
  return pinnedReason ? `pinned, since ${pinnedReason}` : "";
}

// The one that takes the most memory comes first.
function sessions({ sessions, time }) {
  const taken = (session) => Math.max(session.memoryReserved, session.memoryUsed);
  const all = sessions.map(({ session }) => session).sort((a, b) => taken(b) - taken(a));
  const kinds = (session) => ["exclusive", "recoverable", "pinned"].filter((kind) => session[kind]);
  return listing("session", all, ({ sessionId }) => sessionId, {
    Session: ({ sessionId, jobId }) =>
      lines(code(sessionId), jobId && span("faint", "job ", code(jobId))),
    Tenant: ({ tenant }) => span("prose", tenant),
    Reserved: ({ memoryReserved }) => (memoryReserved > 0 ? bytes(memoryReserved) : "none"),
    "In use": ({ memoryUsed }) => bytes(memoryUsed),
    Owner: (session) => owner(session.owner),
    Age: ({ createTime }) => (createTime ? duration(between(createTime, time)) : "unknown"),
    Device: (session) =>
      lines(span("prose", code(session.device)), span("prose warn", remark(session))),
    Batches: ({ nextSequence }) => count(Math.max(0, nextSequence - 1)),
    Kind: (session) => span("prose", kinds(session).join(", ") || "plain"),
  });
}

function workers({ workers, lostWorkers, workersLost, devices, onlyTenant, time, leadTime }) {
  const state = ({ draining, loseTime, reason }) => {
    if (loseTime)
      return span("prose bad", `lost ${duration(between(loseTime, time))} ago: ${reason}`);
    return draining ? span("warn", "draining") : span("good", "ready");
  };
  const unlessLost = (draw) => (worker) => (worker.loseTime ? "" : draw(worker));
  const columns = {
    Worker: ({ id }) => span("prose", code(id)),
    State: state,
    Address: ({ address, loseTime }) => address || (loseTime ? "" : "dials out"),
    Version: unlessLost(({ version }) => version),
    [onlyTenant ? "Your sessions" : "Sessions"]: unlessLost(({ id }) =>
      count(sum(devices, (device) => (device.worker === id ? device.sessions : 0))),
    ),
  };
  if (!onlyTenant) columns.Compilations = unlessLost(({ compilations }) => count(compilations));
  const lead = duration(between(leadTime, time));
  return [
    ...listing("worker", [...lostWorkers, ...workers], ({ id }) => id, columns),
    note(
      "faint",
      `This scheduler has led for ${lead}, and lost ${plural(Number(workersLost), "worker")} since.`,
    ),
  ];
}

function scope({ version, leading, onlyTenant }) {
  if (!leading) return [version];
  return [`${version} · ${onlyTenant ? `tenant ${onlyTenant}` : "all tenants"}`];
}

const fill = (id, nodes) => patch(document.getElementById(id), element("div", "", ...nodes));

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
