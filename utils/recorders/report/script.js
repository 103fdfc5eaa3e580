"use strict";
// Names are inserted only through textContent, so they are never parsed as HTML.

const parseCellNumber = (cell) => parseFloat(cell.firstChild?.textContent);

// The first click sorts the best value first. Empty cells always sort last.
function sortByColumn(heading) {
  const body = heading.closest("table").tBodies[0];
  const columnIndex = heading.cellIndex;
  const previousOrder = heading.getAttribute("aria-sort");
  const startsAscending = columnIndex === 0 || heading.dataset.better === "lower";
  const ascending = previousOrder ? previousOrder === "descending" : startsAscending;
  const sign = ascending ? 1 : -1;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const rows = [...body.rows].map((row) => {
    const cell = row.cells[columnIndex];
    return { row, key: columnIndex ? parseCellNumber(cell) : cell.textContent };
  });
  if (columnIndex) rows.sort((a, b) => isNaN(a.key) - isNaN(b.key) || sign * (a.key - b.key));
  else rows.sort((a, b) => sign * collator.compare(a.key, b.key));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  for (const { row } of rows) body.append(row);
}

function appendElement(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

// Methods are the columns here, so the best three are marked in each row.
function buildTable({ headings, rows, better }) {
  const table = document.createElement("table");
  const head = appendElement(appendElement(table, "thead"), "tr");
  for (const text of headings) {
    const heading = appendElement(head, "th");
    heading.dataset.better = better;
    appendElement(heading, "button", text);
  }
  const body = appendElement(table, "tbody");
  for (const [name, ...texts] of rows) {
    const row = appendElement(body, "tr");
    appendElement(row, "th", name);
    const distinctValues = [...new Set(texts.filter(Boolean).map(Number))];
    distinctValues.sort((a, b) => (better === "lower" ? a - b : b - a));
    for (const text of texts) {
      const rank = text && better && texts.length > 1 ? distinctValues.indexOf(Number(text)) + 1 : 0;
      const cell = appendElement(row, "td", text || "–");
      if (rank >= 1 && rank <= 3) cell.className = `rank${rank}`;
    }
  }
  return table;
}

// List the block's parts in its <select>. Return a function that shows the selected part.
function createMenu(block, showPart) {
  const parts = [...block.querySelectorAll("[data-title]")];
  const select = block.querySelector("select");
  for (const part of parts) appendElement(select, "option", part.dataset.title);
  const update = () => showPart(parts[select.selectedIndex], parts);
  select.addEventListener("change", update);
  return update;
}

for (const block of document.querySelectorAll(".galleries")) {
  createMenu(block, (selected, parts) => parts.forEach((part) => (part.hidden = part !== selected)))();
}

for (const block of document.querySelectorAll(".breakdown")) {
  const container = block.querySelector(".scroll");
  const update = createMenu(block, (part) => container.replaceChildren(buildTable(JSON.parse(part.text))));
  // A table of a thousand classes would delay loading, so a large one is built on demand.
  if (block.querySelector("script").text.length < 30000) update();
  else appendElement(container, "button", "Show the table").addEventListener("click", update);
}

document.addEventListener("click", (event) => {
  const heading = event.target.closest("thead th");
  if (heading) sortByColumn(heading);
});

for (const section of document.querySelectorAll("section")) {
  section.addEventListener("mouseover", (event) => {
    const method = event.target.closest("[data-method]")?.dataset.method;
    for (const curve of section.querySelectorAll(".curve")) {
      curve.classList.toggle("faded", Boolean(method) && curve.dataset.method !== method);
    }
  });
}
