// Adds sorting, filtering, copying and saving. The page is complete without it.
"use strict";

const collator = new Intl.Collator("en", { numeric: true });
const everyRow = new WeakMap(); // by table, with those that a filter has taken out

function rowsOf(table) {
  if (!everyRow.has(table)) everyRow.set(table, Array.from(table.tBodies[0].rows));
  return everyRow.get(table);
}

function show(table) {
  const filter = table.closest(".table").querySelector("input");
  const words = (filter?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const body = document.createElement("tbody");
  const rows = rowsOf(table);
  table.tBodies[0].replaceChildren(); // all at once, since the browser restyles the rest for each row that leaves
  for (const row of rows) {
    if (words.length > 0) row.words ??= Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase();
    if (words.every((word) => row.words.includes(word))) body.append(row);
  }
  table.tBodies[0].replaceWith(body);
  const more = table.closest(".table").querySelector(".more summary");
  if (more) more.textContent = `All ${body.rows.length.toLocaleString("en")} ${words.length > 0 ? "matching " : ""}rows`;
}

// Numbers come before text, and empty cells last, in either direction.
function sortBy(header) {
  const table = header.closest("table");
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = rowsOf(table).map((row) => {
    const cell = row.cells[header.cellIndex];
    const text = cell.textContent.trim();
    const number = cell.getAttribute("data-v");
    return { row, text, number: Number(number), rank: number !== null ? 0 : text !== "" ? 1 : 2 };
  });
  keyed.sort((a, b) => a.rank - b.rank || sign * (a.rank === 0 ? a.number - b.number : collator.compare(a.text, b.text)));
  everyRow.set(table, keyed.map((entry) => entry.row));
  show(table);
}

function button(text, action) {
  const made = document.createElement("button");
  made.type = "button";
  made.textContent = text;
  made.addEventListener("click", () => action(made));
  return made;
}

function save(name, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text]));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// Where the clipboard is closed to the page, the text is selected.
async function copy(pre, pressed) {
  try {
    await navigator.clipboard.writeText(pre.textContent);
    pressed.textContent = "Copied";
    setTimeout(() => (pressed.textContent = "Copy"), 1500);
  } catch {
    getSelection().selectAllChildren(pre);
  }
}

function openLinkedFinding() {
  const linked = document.getElementById(location.hash.slice(1));
  if (linked instanceof HTMLDetailsElement) linked.open = true;
}

for (const header of document.querySelectorAll("section > .table th:not(.figure, :empty)")) {
  header.replaceChildren(button(header.textContent, () => sortBy(header)));
}

for (const more of document.querySelectorAll(".more")) {
  const table = more.parentElement.querySelector("table");
  const filter = document.createElement("input");
  filter.type = "search";
  filter.placeholder = "Filter rows";
  filter.setAttribute("aria-label", filter.placeholder);
  filter.addEventListener("input", () => show(table));
  more.before(filter);
}

for (const block of document.querySelectorAll(".code")) {
  const pre = block.querySelector("pre");
  const name = block.dataset.file;
  block.append(name ? button("Save", () => save(name, pre.textContent)) : button("Copy", (pressed) => copy(pre, pressed)));
}

addEventListener("hashchange", openLinkedFinding);
openLinkedFinding();
