// Filtering and searching the problems. The address holds the whole view, so a link or a reload brings it back.
"use strict";
const PAGE = 25;
const EITHER = "any run";
const filters = new Map();
let view = new URLSearchParams();
let isTyping = false; // All the keys of one search make one entry in the history.

// Returns the places of the runs that the filters look at. It is the newest, unless the reader chooses.
function chosenSides() {
  const side = data.runs.indexOf(view.get("run"));
  return view.get("run") === EITHER ? [...data.runs.keys()] : [side < 0 ? data.runs.length - 1 : side];
}

function addSelect(name, options) {
  const select = element("select", "", ...options.map(([label, value]) => new Option(label, value)));
  Object.assign(select, { name, autocomplete: "off", onchange: () => change(name, select.value) });
  select.setAttribute("aria-label", name);
  byId("filters").append(select);
}

const scoredCalls = (problem, side) => problem.answers[side]?.calls.filter((call) => call.scored) ?? [];

// `valuesOf` gives the values of one scored output, or of its problem in that run.
function addFilter(name, valuesOf) {
  const known = (...place) => valuesOf(...place).filter((value) => value !== null).map(String);
  const ofProblem = (problem) => data.runs.flatMap((_, side) => scoredCalls(problem, side).flatMap((call) => known(problem, side, call)));
  const values = [...new Set(data.problems.flatMap(ofProblem))];
  if (!values.length) return;
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  addSelect(name, [[`Any ${name}`, ""], ...values.map((value) => [value, value])]);
  filters.set(name, known);
}

function outcomes({ answers }, side) {
  const level = ({ score }) => (score === 1 ? "right" : score ? "partly right" : "wrong");
  if (!isComparison) return [level(answers[0])];
  const was = answers[0].score;
  // The baseline has no outcome of its own, so it takes those of the other runs.
  const others = side ? [answers[side]] : answers.slice(1).filter(Boolean);
  return others.map((answer) => (answer.score > was ? "rescued" : answer.score < was ? "regressed" : `both ${level(answer)}`));
}

function spread({ answers }, side) {
  const { right, samples } = answers[side];
  return samples < 2 ? [] : [right === samples ? "all right" : right ? "some right" : "none right"];
}

function searchable(problem) {
  const texts = () => problem.answers.flatMap((answer) => answer?.calls ?? []).flatMap((call) => [call.reply.join(""), call.thought?.[1].join("")]);
  return (problem.searchable ??= [problem.row_id, problem.problem, problem.reference, ...texts()].join("\n").toLowerCase());
}

function matching() {
  const query = (view.get("search") ?? "").trim().toLowerCase();
  const words = (query.match(/"[^"]+"|[^\s"]+/g) ?? []).map((word) => word.replaceAll('"', ""));
  const active = [...filters].filter(([name]) => view.get(name));
  const sides = chosenSides();
  const found = data.problems.filter((problem) =>
    sides.some((side) => (!active.length && !problem.answers[side]) || scoredCalls(problem, side).some((call) =>
      active.every(([name, known]) => known(problem, side, call).includes(view.get(name)))))
    && words.every((word) => searchable(problem).includes(word)));
  const isNamed = (problem) => problem.row_id.toLowerCase() === query;
  return [...found.filter(isNamed), ...found.filter((problem) => !isNamed(problem))];
}

function draw() {
  const matches = matching();
  const opened = matches.findIndex((problem) => view.getAll("open").includes(problem.row_id));
  const wanted = opened < 0 ? Math.trunc(Number(view.get("page"))) || 0 : Math.floor(opened / PAGE);
  const page = Math.max(0, Math.min(wanted, Math.ceil(matches.length / PAGE) - 1));
  const shown = matches.slice(page * PAGE, (page + 1) * PAGE);
  byId("list").replaceChildren(...shown.map((problem) => {
    const row = problemRow(problem, view.getAll("open").includes(problem.row_id));
    row.firstChild.addEventListener("click", (event) => {
      event.preventDefault();
      row.open = !row.open;
      remember(problem.row_id, row.open, page);
      if (row.open) showAnswer(row);
    });
    return row;
  }));
  byId("count").textContent = shown.length ? `${page * PAGE + 1}–${page * PAGE + shown.length} of ${matches.length}` : "No problem matches.";
  for (const [id, to] of [["previous", page - 1], ["next", page + 1]]) {
    byId(id).disabled = to < 0 || to * PAGE >= matches.length;
    byId(id).onclick = () => change("page", to ? String(to) : "");
  }
}

function remember(rowId, isOpen, page) {
  if (page) view.set("page", page);
  const others = view.getAll("open").filter((each) => each !== rowId);
  view.delete("open");
  for (const each of isOpen ? [...others, rowId] : others) view.append("open", each);
  history.replaceState(null, "", `#${view}`);
  isTyping = false;
}

function change(name, value) {
  byId("missing").textContent = "";
  for (const key of [name, "page", "open"]) view.delete(key);
  if (value) view.set(name, value);
  history[isTyping && name === "search" ? "replaceState" : "pushState"](null, "", `#${view}`);
  isTyping = name === "search";
  draw();
}

function restore() {
  view = new URLSearchParams(location.hash.slice(1));
  isTyping = false;
  const named = sets.find((each) => each.runs[0] === view.get("of"));
  data = named ?? sets[0];
  const runs = [view.has("of") && !named && view.get("of"), ![null, EITHER, ...data.runs].includes(view.get("run")) && view.get("run")];
  const absent = [
    ...runs.filter(Boolean).map((run) => `run ${run}`),
    ...view.getAll("open").filter((id) => !data.problems.some((each) => each.row_id === id)).map((id) => `problem ${id}`),
  ];
  byId("missing").textContent = absent.length ? `This page has no ${absent.join(", and no ")}.` : "";
  if (runs.some(Boolean)) view.delete("open"); // It was meant of another run.
  setUp();
  for (const control of byId("filters").children) {
    control.value = view.get(control.name) ?? "";
    if (control.selectedIndex < 0) {
      view.delete(control.name);
      control.value = control.name === "run" ? data.runs.at(-1) : "";
    }
  }
  draw();
}

function setUp() {
  document.querySelector("#problems h2").textContent = data.title;
  byId("notes").replaceChildren(...data.notes.map((note) => element("p", "facts", note)));
  byId("filters").querySelectorAll("select").forEach((select) => select.remove());
  filters.clear();
  if (isComparison) addSelect("run", [...data.runs, EITHER].map((name) => [`Filter on ${name}`, name]));
  addFilter("outcome", outcomes);
  addFilter("samples", spread);
  for (const key of ["failure", "category", "extraction", "format"]) addFilter(key, (problem, side, call) => [call[key]]);
  addFilter("diagnostic", (problem, side, call) => call.signs.map((sign) => data.diagnostics[sign]));
  for (const key of ["subject", "level"]) addFilter(key, (problem) => [problem[key]]);
}

function showView() {
  const row = document.querySelector(".problem[open]");
  if (row) {
    row.firstChild.focus({ preventScroll: true });
    row.scrollIntoView();
    showAnswer(row);
  } else if (view.size) goTo(document.querySelector("#problems h2"));
}

byId("search").oninput = () => change("search", byId("search").value);
addEventListener("popstate", () => {
  restore();
  setTimeout(showView); // after the browser's own scrolling
});
addEventListener("pageshow", (event) => event.persisted && restore());
addEventListener("load", showView);
restore();
