// One problem of the list. Text from a run enters the page only as text nodes and through the typesetter.
"use strict";
const sets = JSON.parse(byId("data").textContent); // A table's page has one for each cell.
let [data] = sets;
const isComparison = data.runs.length > 1;
const chosenOf = (answer) => answer.calls.find((call) => call.selected);

// Joins the answers that a side's seeds gave to one problem, or takes that of one seed.
function pooled(bySeed, seed) {
  const answers = bySeed.filter((answer) => !seed || answer.seed === seed);
  if (answers.length < 2) return answers[0] ?? null;
  const calls = answers.flatMap((answer) => answer.calls.map((call) => ({
    ...call, name: answer.calls.length > 1 ? `Seed ${answer.seed}, ${call.name.toLowerCase()}` : `Seed ${answer.seed}`,
  })));
  const scored = calls.filter((call) => call.scored);
  const right = scored.filter((call) => call.correct).length;
  return { calls, samples: scored.length, right, score: right / scored.length, method: null, vote: "" };
}

function badge(answer, name) {
  const label = isComparison ? `${name}: ` : "";
  if (!answer) return element("span", "badge", `${label}absent`);
  const chosen = chosenOf(answer);
  if (answer.samples < 2) return element("span", chosen.correct ? "badge right" : "badge", label + chosen.category);
  const tally = `${answer.right} of ${answer.samples} right`;
  if (answer.method) {
    return element("span", chosen.correct ? "badge right" : "badge", `${label}${answer.method} ${chosen.correct ? "right" : "wrong"}, ${tally}`);
  }
  return element("span", `badge ${answer.right === answer.samples ? "right" : answer.right ? "mixed" : ""}`, label + tally);
}

function showMark(box) {
  const mark = [...box.querySelectorAll("mark")].pop();
  const offset = mark ? mark.getBoundingClientRect().bottom - box.getBoundingClientRect().top : 0;
  box.scrollTop += offset - box.clientHeight * 0.8;
}

// Returns the text as it is, its typeset form, and the button that shows one or the other.
function twoForms([before, marked, after], className) {
  const raw = element("pre", className, before, marked && element("mark", "", marked), after);
  const pretty = element("div", `${className} prose`);
  const toggle = element("button", "", "Typeset");
  pretty.hidden = true;
  toggle.onclick = () => {
    if (!pretty.hasChildNodes()) pretty.append(...typeset(before + marked + after, [before.length, before.length + marked.length]));
    [raw.hidden, pretty.hidden] = [pretty.hidden, raw.hidden];
    toggle.textContent = raw.hidden ? "Raw" : "Typeset";
    showMark(raw.hidden ? pretty : raw);
  };
  return [raw, pretty, toggle];
}

function statement(text) {
  const drawing = /\[asy\][^]*?(?:\[\/asy\]|$)/g;
  const [raw, pretty, toggle] = twoForms([text.replace(drawing, ""), "", ""], "statement");
  toggle.onclick();
  const code = (text.match(drawing) ?? []).map((each) => fold("drawing", ["The drawing's code"], () => [element("pre", "", each)]));
  return [...(pretty.querySelector(".formula") ? [raw, pretty, element("p", "tools", toggle)] : [pretty]), ...code];
}

// Brings a problem's verdict and its marked answer into the window.
function showAnswer(row) {
  row.querySelectorAll(".output:not([hidden])").forEach(showMark);
  (row.querySelector(".call[open]") ?? row.querySelector(".sides")).scrollIntoView({ block: "nearest" });
}

// Fills a fold when it is first opened, as a page may hold thousands of them.
function fold(className, summary, contents, isOpen) {
  const node = element("details", className, element("summary", "", ...summary));
  const fill = () => {
    if (node.children.length === 1) node.append(...contents());
    if (node.isConnected) node.querySelectorAll(".output:not([hidden])").forEach(showMark);
  };
  node.addEventListener("toggle", () => node.open && fill());
  node.firstChild.addEventListener("click", () => node.open || fill());
  if ((node.open = Boolean(isOpen))) fill();
  return node;
}

function callBody(call) {
  const facts = [
    call.failure && `failure: ${call.failure}`,
    call.category && `category: ${call.category}`,
    call.format && `format: ${call.format}`,
    call.tokens !== null && `${call.tokens.toLocaleString("en")} tokens`,
    call.score !== null && `score ${call.score.toPrecision(4)}`,
    ...call.signs.map((sign) => data.diagnostics[sign]),
  ];
  const [thoughtLabel, thought] = call.thought ?? [];
  return [
    element("p", "facts", facts.filter(Boolean).join(" · ")),
    ...(thought ? [fold("thought", [thoughtLabel], () => twoForms(thought, "output"), call.loops && thought[1])] : []),
    ...twoForms(call.reply, "output"),
  ];
}

function callFold(call, isOpen) {
  const verdict = call.category ? [element("span", call.correct ? "badge right" : "badge", call.correct ? "right" : "wrong")] : [];
  const failure = call.failure ? [element("span", "failure", call.failure)] : [];
  return fold("call", [element("span", "id", call.name), ...verdict, ...failure, element("span", "why", call.why)], () => callBody(call), isOpen);
}

function openAllButton(folds) {
  const button = element("button", "", "Open all");
  button.onclick = () => {
    const opens = button.textContent === "Open all";
    for (const each of folds) each.open = opens;
    button.textContent = opens ? "Close all" : "Open all";
  };
  return element("p", "tools", button);
}

// Returns the output to show first: one that the filters ask for, one that shows how the score moved, or the chosen one.
function leadingCall(answers, side) {
  const answer = answers[side];
  const sought = soughtCall(answer, side);
  if (sought) return sought;
  const other = answers[side ? 0 : answers.length - 1];
  const moved = answer.calls.every((call) => call.scored) && other && other.score !== answer.score;
  return (moved && answer.calls.find((call) => call.correct === answer.score > other.score)) || chosenOf(answer);
}

function answerPanel(answer, side, answers) {
  const heading = isComparison ? [element("h3", "", data.runs[side] + (side ? "" : " (baseline)"))] : [];
  if (!answer) return element("div", "", ...heading, "Not in this run.");
  const vote = answer.vote ? [element("p", "vote", ...typeset(answer.vote))] : [];
  const [only, second] = answer.calls;
  const leading = leadingCall(answers, side);
  // A refinement's calls stay in the order in which they were made.
  const ordered = answer.samples > 1 ? [leading, ...answer.calls.filter((call) => call !== leading)] : answer.calls;
  const calls = second ? ordered.map((call) => callFold(call, call === leading)) : [element("p", "why", only.why), ...callBody(only)];
  return element("div", "", ...heading, ...vote, ...(second ? [openAllButton(calls)] : []), ...calls);
}

function problemRow(problem, isOpen) {
  const badges = problem.answers.map((answer, side) => badge(answer, data.runs[side]));
  const preview = (problem.problem || chosenOf(problem.answers[0]).reply.join("")).slice(0, 300);
  const summary = [element("span", "id", problem.row_id), element("span", "preview", preview), ...badges];
  const about = [problem.subject, problem.level !== null && `level ${problem.level}`].filter(Boolean).join(", ");
  const contents = () => [
    element("p", "facts", about),
    ...statement(problem.problem),
    element("p", "prose", "Reference: ", ...typesetAnswer(problem.reference)),
    element("div", "sides", ...problem.answers.map(answerPanel)),
  ];
  return fold("problem", summary, contents, isOpen);
}
