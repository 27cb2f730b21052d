// Filtering and searching the problems. The address holds the whole view, so a link or a reload brings it back.
"use strict";
const PAGE = 25;
const EITHER = "any run";
const CALL_FILTERS = ["failure", "category", "extraction", "format", "diagnostic"];
const filters = new Map();
let view = new URLSearchParams();
let unmet = []; // what the address asks for, and this page lacks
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

// The share of a problem that a run gained or lost under each failure, as the table of the parts adds them up.
function partsOf(problem, side) {
  const shares = new Map();
  if (!side || !problem.answers[0]) return shares;
  for (const [way, failing, other] of [["gained", 0, side], ["lost", side, 0]]) {
    const calls = scoredCalls(problem, failing);
    for (const { failure } of calls.filter((call) => call.failure && problem.answers[other]?.score)) {
      const part = `${way}: ${failure}`;
      shares.set(part, (shares.get(part) ?? 0) + problem.answers[other].score / calls.length);
    }
  }
  return shares;
}

// With samples or seeds, a problem counts towards a part only by its share.
function partNote(matches) {
  if (!view.get("part")) return "";
  const [side] = chosenSides().slice(-1);
  const total = matches.reduce((sum, problem) => sum + (partsOf(problem, side).get(view.get("part")) ?? 0), 0);
  return Math.abs(total - matches.length) < 1e-6 ? "" : `, whose shares add up to ${total.toFixed(1)}`;
}

// Returns an output of a side that has what the filters ask of one.
function soughtCall(answer, side) {
  const active = CALL_FILTERS.filter((name) => view.get(name) && filters.has(name) && chosenSides().includes(side));
  const [way, failure] = (view.get("part") ?? "").split(": ");
  const isFailing = failure && (way === "gained") === !side;
  if (!active.length && !isFailing) return null;
  return answer.calls.find((call) => call.scored && (!isFailing || call.failure === failure)
    && active.every((name) => filters.get(name)(null, side, call).includes(view.get(name))));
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
  if (unmet.length) return [];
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
  byId("count").textContent = shown.length ? `${page * PAGE + 1}–${page * PAGE + shown.length} of ${matches.length}${partNote(matches)}` : "No problem matches.";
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
  for (const key of [name, "page", "open", ...unmet]) view.delete(key);
  unmet = [];
  if (value) view.set(name, value);
  history[isTyping && name === "search" ? "replaceState" : "pushState"](null, "", `#${view}`);
  isTyping = name === "search";
  if (name === "seed") restore();
  else draw();
}

function restore() {
  view = new URLSearchParams(location.hash.slice(1));
  isTyping = false;
  const named = sets.find((each) => each.runs[0] === view.get("of"));
  data = named ?? sets[0];
  const seeds = isComparison ? [] : [...new Set(data.problems[0]?.bySeed[0].map((answer) => answer.seed))].filter(Boolean);
  const seed = seeds.includes(view.get("seed")) ? view.get("seed") : null;
  for (const problem of data.problems) {
    problem.answers = problem.bySeed.map((answers) => pooled(answers, seed));
    problem.searchable = null;
  }
  setUp(seeds);
  const controls = new Map([...byId("filters").children].map((control) => [control.name, control]));
  const isOffered = (name) => [...controls.get(name)?.options ?? []].some((option) => option.value === view.get(name));
  unmet = [...view.keys()].filter((name) => view.get(name) && !["of", "run", "open", "page", "search"].includes(name) && !isOffered(name));
  const runs = [view.has("of") && !named && view.get("of"), ![null, EITHER, ...data.runs].includes(view.get("run")) && view.get("run")];
  const absent = [
    ...runs.filter(Boolean).map((run) => `run ${run}`),
    ...view.getAll("open").filter((id) => !data.problems.some((each) => each.row_id === id)).map((id) => `problem ${id}`),
    ...unmet.map((name) => `${name} ${view.get(name)}`),
  ];
  byId("missing").textContent = absent.length ? `This page has no ${absent.join(", and no ")}.` : "";
  if (runs.some(Boolean)) view.delete("open"); // It was meant of another run.
  for (const control of controls.values()) {
    control.value = view.get(control.name) ?? "";
    if (control.selectedIndex < 0) {
      view.delete(control.name);
      control.value = control.name === "run" ? data.runs.at(-1) : "";
    }
  }
  draw();
}

function setUp(seeds) {
  document.querySelector("#problems h2").textContent = data.title;
  byId("notes").replaceChildren(...data.notes.map((note) => element("p", "facts", note)));
  byId("filters").querySelectorAll("select").forEach((select) => select.remove());
  filters.clear();
  if (isComparison) addSelect("run", [...data.runs, EITHER].map((name) => [`Filter on ${name}`, name]));
  if (seeds.length) addSelect("seed", [["All seeds", ""], ...seeds.map((seed) => [`Seed ${seed}`, seed])]);
  addFilter("benchmark", (problem) => [problem.benchmark]);
  addFilter("outcome", outcomes);
  addFilter("part", (problem, side) => [...partsOf(problem, side).keys()]);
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
  } else if (view.size || byId("missing").textContent) goTo(document.querySelector("#problems h2"));
}

byId("search").oninput = () => change("search", byId("search").value);
addEventListener("popstate", () => {
  restore();
  setTimeout(showView); // after the browser's own scrolling
});
addEventListener("pageshow", (event) => event.persisted && restore());
addEventListener("load", showView);
restore();
