// Loaded into an agent's Node server. From outside, a timer that will write looks like a library's idle one.
const { writeFileSync } = require("node:fs");

const file = `${process.env.GATE_PENDING}-${process.pid}`;
const isWork = (kind) => /Timeout|Immediate|Req|TCPServer|ConnectWrap/.test(kind);

function tell() {
  // A request that awaits its reply holds its socket; a pool's idle connection does not.
  const requests = process._getActiveHandles().filter((handle) => handle._httpMessage && !handle.server);
  const work = process.getActiveResourcesInfo().filter(isWork).length + requests.length + fetches.size;
  for (const timer of unreferenced) if (timer._destroyed) unreferenced.delete(timer);
  writeFileSync(file, `${work} ${unreferenced.size}`);
}

// A server keeps its process alive, so a timer fires even after `unref()`.
function noteOwnTimers() {
  const sample = setTimeout(() => {});
  clearTimeout(sample);
  const timers = Object.getPrototypeOf(sample);
  const { unref } = timers;
  timers.unref = function () {
    const caller = String(new Error().stack).split("\n")[2] ?? "";
    if (!/node_modules|\bnode:/.test(caller)) unreferenced.add(this);
    return unref.call(this);
  };
}

const fetches = new Set();
const unreferenced = new Set();
const channels = require("node:diagnostics_channel");

if (process.env.GATE_PENDING && require("node:worker_threads").isMainThread && process.getActiveResourcesInfo && channels.subscribe) {
  channels.subscribe("undici:request:create", ({ request }) => fetches.add(request));
  for (const end of ["trailers", "error"]) {
    channels.subscribe(`undici:request:${end}`, ({ request }) => fetches.delete(request));
  }
  noteOwnTimers();
  process.on("SIGURG", tell);
  tell();
}
