// The problem browser. Text from a run enters the page only as text nodes.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const isComparison = data.runs.length > 1;
const filters = [];
const chunks = new Map();
let matches = data.problems;
let page = 0;
data.problems.forEach((problem, index) => { problem.index = index; });

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function mathNode([tag, attributes, text, children]) {
  const node = document.createElementNS("http://www.w3.org/1998/Math/MathML", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(text, ...children.map(mathNode));
  return node;
}

const typeset = (pieces) => pieces.map((piece) => (typeof piece === "string" ? piece : mathNode(piece)));

async function typesetPartsOf(problem) {
  const index = Math.floor(problem.index / data.chunk_size);
  if (!chunks.has(index)) {
    const bytes = Uint8Array.from(atob(data.chunks[index]), (character) => character.charCodeAt(0));
    chunks.set(index, new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json());
  }
  return (await chunks.get(index))[problem.index % data.chunk_size];
}

function answerPanel(answer, name, pieces) {
  if (!answer) return element("div", "", element("h3", "", name), "Not in this run.");
  const [before, extracted, after] = answer.output;
  const raw = element("pre", "output", before, ...(extracted ? [element("mark", "", extracted)] : []), after);
  const pretty = element("div", "output prose", ...typeset(pieces));
  pretty.hidden = true;
  const toggle = element("button", "", "Typeset");
  toggle.onclick = () => {
    [raw.hidden, pretty.hidden] = [pretty.hidden, raw.hidden];
    toggle.textContent = raw.hidden ? "Raw" : "Typeset";
  };
  const facts = [
    answer.error_category,
    `format: ${answer.format_status}`,
    answer.verify_method && `verified by: ${answer.verify_method}`,
    answer.verify_detail,
    answer.output_tokens !== null && `${answer.output_tokens} tokens`,
    ...answer.diagnostics.map((sign) => data.diagnostics[sign]),
  ];
  return element("div", "", element("h3", "", name), element("p", "facts", facts.filter(Boolean).join(" · ")), raw, pretty, toggle);
}

function problemRow(problem) {
  const badges = problem.answers.map((answer) =>
    element("span", answer?.correct ? "badge right" : "badge", answer ? answer.error_category : "absent"));
  const preview = element("span", "preview", (problem.problem || problem.answers[0].output.join("")).slice(0, 300));
  const row = element("details", "", element("summary", "", element("span", "id", problem.row_id), preview, ...badges));
  row.addEventListener("toggle", async () => {
    const parts = await typesetPartsOf(problem);
    const about = [problem.subject, problem.level !== null && `level ${problem.level}`].filter(Boolean).join(", ");
    row.append(
      element("p", "facts", about),
      element("div", "prose", ...typeset(parts.problem)),
      element("p", "", "Reference: ", ...typeset(parts.reference)),
      element("div", "sides", ...problem.answers.map((answer, side) => answerPanel(answer, data.runs[side], parts.outputs[side]))),
    );
  }, { once: true });
  return row;
}

function draw() {
  const start = page * PAGE;
  const shown = matches.slice(start, start + PAGE);
  byId("list").replaceChildren(...shown.map(problemRow));
  byId("count").textContent = shown.length ? `${start + 1}–${start + shown.length} of ${matches.length}` : "No problem matches.";
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + PAGE >= matches.length;
}

function searchable(problem) {
  const outputs = problem.answers.map((answer) => answer?.output.join(""));
  return (problem.searchable ??= [problem.row_id, problem.problem, problem.reference, ...outputs].join("\n").toLowerCase());
}

function refilter() {
  const query = byId("search").value.toLowerCase();
  matches = data.problems.filter((problem) => filters.every((keeps) => keeps(problem)) && (!query || searchable(problem).includes(query)));
  page = 0;
  draw();
}

function addFilter(label, valuesOf) {
  const values = [...new Set(data.problems.flatMap(valuesOf))].filter((value) => value !== null);
  if (!values.length) return;
  values.sort((a, b) => String(a).localeCompare(String(b), "en", { numeric: true }));
  const select = element("select", "", new Option(`Any ${label}`), ...values.map((value) => new Option(value)));
  select.setAttribute("aria-label", label);
  select.onchange = refilter;
  filters.push((problem) => select.selectedIndex === 0 || valuesOf(problem).includes(values[select.selectedIndex - 1]));
  byId("filters").append(select);
}

function outcomes({ answers: [baseline, ...others] }) {
  if (!isComparison) return [baseline.correct ? "right" : "wrong"];
  const names = baseline.correct ? ["regressed", "both right"] : ["both wrong", "rescued"];
  return others.filter(Boolean).map((answer) => names[Number(answer.correct)]);
}

const ofAnswers = (valuesOf) => (problem) => problem.answers.filter(Boolean).flatMap(valuesOf);
addFilter("outcome", outcomes);
addFilter("category", ofAnswers((answer) => answer.error_category));
addFilter("format", ofAnswers((answer) => answer.format_status));
addFilter("diagnostic", ofAnswers((answer) => answer.diagnostics.map((sign) => data.diagnostics[sign])));
addFilter("subject", (problem) => [problem.subject]);
addFilter("level", (problem) => [problem.level]);
byId("search").oninput = refilter;
byId("previous").onclick = () => { page -= 1; draw(); };
byId("next").onclick = () => { page += 1; draw(); };
draw();
