// What every page does: its links, and copying a table.
"use strict";
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function goTo(heading) {
  heading.tabIndex = -1;
  heading.focus({ preventScroll: true });
  heading.parentNode.scrollIntoView();
}

// The address holds the view of the problems, so these move the focus and leave it alone.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    goTo(document.querySelector(`${link.hash} h2`));
  };
}

for (const button of document.querySelectorAll("button[data-text]")) {
  const label = button.textContent;
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(button.dataset.text);
      button.textContent = "Copied";
      setTimeout(() => { button.textContent = label; }, 1200);
    } catch {
      const box = element("textarea", "", button.dataset.text);
      button.closest("section").append(element("p", "facts", "The browser refused. Copy it from here:"), box);
      box.select();
    }
  };
}
