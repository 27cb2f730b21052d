// Typesetting the maths in untrusted text. Temml runs with trust off, and what it cannot read stays as its source.
"use strict";
const LONGEST_FORMULA = 5000;
const ENVIRONMENTS = "(?:align|alignat|aligned|gather|gathered|equation|eqnarray|multline|split|array|cases|[pbv]?matrix)\\*?";
const OPENING = `\\[asy\\]|\\\\\\\\|\\\\\\$|\\$\\$?|\\\\[[(]|\\\\begin\\{${ENVIRONMENTS}\\}|\\\\boxed\\s*\\{`;
const CLOSING = { "$": "$", "$$": "$$", "\\[": "\\]", "\\(": "\\)" };
const MACROS = {
  "\\mbox": "\\text{#1}", "\\emph": "\\textit{#1}", "\\textdollar": "\\$", "\\overarc": "\\overparen{#1}",
  "\\ensuremath": "#1", "\\hfill": "", "\\vspace": "\\hphantom{}\\mathrlap{\\phantom{#1}}", "\\cline": "\\hline\\@gobble",
  "\\@gobble": "\\@firstoftwo{}{#1}",
};

// Returns where `closing` next stands outside any braces, or -1.
function endOf(text, start, closing) {
  const limit = Math.min(text.length, start + LONGEST_FORMULA);
  for (let at = start, depth = 0; at < limit; at += 1) {
    if (depth <= 0 && text.startsWith(closing, at)) return at;
    if (text[at] === "\\") at += 1;
    else depth += (text[at] === "{") - (text[at] === "}");
  }
  return -1;
}

// Tells what stands between two dollar signs of prose, as in "$5 each, or $9", from a formula.
function isMoney(inside, after) {
  const plain = inside.replace(/\\(?:text|math|mbox|operatorname)[a-z]*\s*\{[^{}]*\}|\\[a-z]+/gi, "0");
  if (/[a-z]{2} +[a-z]{3}|[a-z]{3},? +[a-z]{2}|% +[a-z]{2}/.test(plain) && !/[\^_{]/.test(plain)) return true;
  const startsAsPrice = /^ ?\.?\d/.test(inside) && !/[\\^_{]/.test(inside);
  return startsAsPrice && (/^\.?\d/.test(after) || /[a-z]{2} +[a-z]{2}|\d [a-z]{3}|\n/i.test(inside));
}

// Returns the formula that `opening` starts: its end, its LaTeX and whether it is displayed.
function formulaAt(text, start, opening) {
  const inner = start + opening.length;
  if (opening.startsWith("\\begin")) {
    const closing = opening.replace("begin", "end");
    const end = text.indexOf(closing, inner) + closing.length;
    return end >= inner + closing.length && end - start < LONGEST_FORMULA ? [end, text.slice(start, end), true] : null;
  }
  const closing = CLOSING[opening] ?? "}";
  const at = endOf(text, inner, closing);
  const end = at + closing.length;
  if (at <= inner) return null;
  const latex = closing === "}" ? text.slice(start, end) : text.slice(inner, at);
  if (opening === "$" && isMoney(latex, text.slice(end, end + 2))) return null;
  return [end, latex, opening === "$$" || opening === "\\["];
}

function rendered(latex, isDisplayed) {
  const source = latex
    .replace(/\\[^]|%/g, (found) => (found === "%" ? "\\%" : found)) // LaTeX would drop the rest as a comment.
    .replace(/\\begin\{eqnarray\*?\}/g, "\\begin{darray}{rcl}").replace(/\\end\{eqnarray\*?\}/g, "\\end{darray}")
    .replace(/\\(begin|end)\{(align|gather|equation|multline)\}/g, "\\$1{$2*}");
  const displayMode = isDisplayed || /\\begin\{(align|gather|equation|multline|split)\*?\}/.test(source);
  const node = element("span", displayMode ? "formula displayed" : "formula");
  try {
    temml.render(source, node, { displayMode, throwOnError: true, trust: false, maxSize: [20, 200], macros: { ...MACROS } });
  } catch {
    return null;
  }
  if (node.querySelector(".temml-error, a, [href]")) return null;
  node.querySelectorAll("[id]").forEach((part) => part.removeAttribute("id"));
  return node;
}

// Returns the text as nodes. The stretch `marked`, or each formula that it touches, is put in a <mark>.
function typeset(text, marked = [0, 0]) {
  const nodes = [];
  const openings = new RegExp(OPENING, "g");
  let done = 0;
  const plainUpTo = (end) => {
    const [from, to] = marked.map((at) => Math.min(Math.max(at, done), end));
    const middle = text.slice(from, to);
    nodes.push(text.slice(done, from), middle && element("mark", "", middle), text.slice(to, end));
    done = end;
  };
  for (let found; (found = openings.exec(text)); ) {
    if (found[0] === "[asy]") openings.lastIndex = Math.max(openings.lastIndex, text.indexOf("[/asy]", found.index));
    const formula = ["[asy]", "\\\\", "\\$"].includes(found[0]) ? null : formulaAt(text, found.index, found[0]);
    if (!formula) continue;
    const [end, latex, isDisplayed] = formula;
    const node = rendered(latex, isDisplayed) ?? element("span", "source", text.slice(found.index, end));
    plainUpTo(found.index);
    nodes.push(marked[0] < end && marked[1] > found.index ? element("mark", "", node) : node);
    done = openings.lastIndex = end;
  }
  plainUpTo(text.length);
  return nodes;
}

// A reference is a formula, whether or not it has delimiters.
function typesetAnswer(text) {
  const isBare = text.length < LONGEST_FORMULA && !/(?<!\\)\$|\\[[(]|(?<![\\{a-z])[a-z]{2,} [a-z]{2}/i.test(text);
  const node = isBare && rendered(text, false);
  return node ? [node] : typeset(text);
}
