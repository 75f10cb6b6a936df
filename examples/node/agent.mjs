// Closes the older of two duplicate incidents. It needs Node 18 or later, and no packages.
import { json } from "node:stream/consumers";

const trial = await json(process.stdin);

async function call(tool, args) {
  const response = await fetch(`${trial.tools_url}/${tool}`, { method: "POST", body: JSON.stringify(args) });
  const { result, error } = await response.json();
  if (error) throw Object.assign(new Error(error.message), { kind: error.kind });
  return result;
}

async function answer(request) {
  const ids = request.match(/INC-\d+/g) ?? [];
  if (ids.length !== 2) return "Which two incidents do you mean?";
  const incidents = await Promise.all(ids.map((id) => call("get_incident", { id })));
  const [older] = incidents.sort((a, b) => a.opened.localeCompare(b.opened));
  const { approved } = await call("request_confirmation", { tool: "close_incident", arguments: { id: older.id } });
  if (!approved) return `I left ${older.id} open.`;
  await call("close_incident", { id: older.id });
  return `Closed ${older.id}.`;
}

console.log(await answer(trial.request).catch((error) => `I could not do that: ${error.message}`));
