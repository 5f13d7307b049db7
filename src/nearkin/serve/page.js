// The model's text only ever becomes text nodes.
const MOST_BARS = 8, MOST_NAMED = 3;
const find = (selector) => document.querySelector(selector);
let token = "", info, picked = null, latest = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const shown = (value) =>
  typeof value === "number" && !Number.isInteger(value)
    ? value.toLocaleString("en", Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 })
    : String(value ?? "");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const quiet = (text) => element("p", { className: "quiet" }, text);
// A long id would lose digits as a number.
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) ? context?.source ?? value : value;

async function call(path, body) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const answer = JSON.parse(await response.text(), exactly);
  find("#unlock").hidden = response.status !== 401;
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

const handler = (work) => async (event) => {
  event?.preventDefault();
  find("#problem").hidden = true;
  try {
    await work();
  } catch (error) {
    Object.assign(find("#problem"), { hidden: false, textContent: error.message });
  }
};

async function start() {
  info = await call("info");
  const job = info.target ? `${info.task === "classify" ? "Classifies" : "Estimates"} ${info.target} from` : "Finds similar rows among";
  find("#about").textContent = `${job} ${info.rows.toLocaleString("en")} stored rows.`;
  const kinds = new Map(info.columns.map((column) => [column.name, column.kind]));
  find("#cells").replaceChildren(
    ...info.needs.map((name) => element("label", {}, name, element("input", { placeholder: kinds.get(name) ?? "" }))),
  );
  find("main").hidden = false;
}

const inputs = () => [...find("#cells").querySelectorAll("input")].map((input, place) => [info.needs[place], input]);

async function pick() {
  const id = find("#pick input").value.trim();
  const [row] = (await call(id ? `row?id=${encodeURIComponent(id)}` : "row")).rows;
  for (const [name, input] of inputs()) {
    const value = row[name === "id" && info.id !== "id" ? "id_stored" : name];
    input.value = Array.isArray(value) ? JSON.stringify(value) : value ?? "";
  }
  picked = row;
  await ask();
}

function typed(text) {
  try {
    return text.startsWith("[") ? JSON.parse(text) : text || null;
  } catch {
    return text;
  }
}

async function ask() {
  const row = Object.fromEntries(inputs().map(([name, input]) => [name, typed(input.value.trim())]));
  const where = find("#where").value.trim() || null, turn = ++latest;
  const [answer, cases] = await Promise.all(
    info.target
      ? [call("predict", { rows: [row], where, coverage: 0.9 }), call("explain", { rows: [row], where })]
      : [null, call("similar", { ...(picked ? { id: picked.id } : { row }), where, k: 10, shares: true })],
  );
  if (turn !== latest) return;
  find("#answer").replaceChildren(...(answer ? told(answer.rows[0]) : []), ...(cases.notes ?? []).map(quiet));
  find("#cases").replaceChildren(...(cases.rows.length ? supporting(cases.rows) : [quiet("No stored row is eligible.")]));
}

function bars(pairs) {
  const top = pairs.sort((one, other) => other[1] - one[1]).slice(0, MOST_BARS);
  const cells = top.flatMap(([name, value]) => [
    element("span", {}, name), element("meter", { value, title: name }), element("span", {}, percent(value)),
  ]);
  return element("div", { className: "bars" }, ...cells);
}

function told(answer) {
  if (answer.prediction === null) return [element("p", { id: "prediction" }, "No answer"), quiet(answer.reason)];
  const parts = [quiet(info.target), element("p", { id: "prediction" }, shown(answer.prediction))];
  let range = `90% of true classes are in such a list: ${answer.classes?.join(", ")}.`;
  if (!answer.classes) {
    range = answer.low === null ? "There are too few cases for a 90% interval."
      : `90% interval: ${shown(answer.low)} to ${shown(answer.high)}`;
  }
  parts.push(element("p", { id: "interval" }, range));
  if (answer.classes) parts.push(bars(prefixed(answer, "p_")));
  if (picked) parts.push(quiet(`This is stored row ${picked.id}, so it may be among its own cases.`));
  return parts;
}

const prefixed = (row, prefix) =>
  Object.entries(row).filter(([name, value]) => name.startsWith(prefix) && value !== null)
    .map(([name, value]) => [name.slice(prefix.length), value]);

function supporting(rows) {
  const weights = new Map(info.columns.map((column) => [column.name, column.weight]));
  const shares = (row) => prefixed(row, "share_").filter(([name]) => weights.has(name));
  // A column makes a case close if it adds less to the distance than its weight would suggest.
  const whole = [...weights.values()].reduce((sum, weight) => sum + weight);
  const gains = (row) => shares(row).map(([name, share]) => [name, weights.get(name) / whole - share]);
  const named = (pairs) => pairs.filter((pair) => pair[1] > 0).sort((one, other) => other[1] - one[1])
    .slice(0, MOST_NAMED).map((pair) => pair[0]).join(", ");
  const columns = [["Id", (row) => row.id ?? `${row.rows} more`], ["Distance", (row) => shown(row.distance)]];
  if (info.target) {
    columns.push([info.target, (row) => shown(row.target)], ["Weight", (row) => percent(row.weight)]);
    if (info.task === "regress" && "adjustment" in rows[0]) columns.push(["Adjustment", (row) => shown(row.adjustment)]);
  } else {
    const others = Object.keys(rows[0]).filter((name) => !/^(id$|distance$|share_)/.test(name)).slice(0, 4);
    columns.push(...others.map((name) => [name, (row) => shown(row[name])]));
  }
  columns.push(["Close in", (row) => named(gains(row))], ["Differs in", (row) => named(gains(row).map(([name, gain]) => [name, -gain]))]);
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, String(cell))));
  const table = element("table", {}, line("th", columns.map((column) => column[0])),
    ...rows.map((row) => line("td", columns.map((column) => column[1](row)))));
  const apart = new Map();
  for (const row of rows) {
    for (const [name, share] of shares(row)) apart.set(name, (apart.get(name) ?? 0) + share * (row.weight ?? 1 / rows.length));
  }
  return [
    element("h2", {}, "The nearest cases"), element("div", { className: "scroll" }, table),
    ...(apart.size ? [element("h2", {}, "What their distances are made of"), bars([...apart])] : []),
  ];
}

find("#unlock").onsubmit = handler(() => ((token = find("#unlock input").value), start()));
find("#pick").onsubmit = handler(pick);
find("#ask").onsubmit = handler(ask);
find("#cells").oninput = () => (picked = null);
handler(start)();
