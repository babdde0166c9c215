// The result tables that the page carries, and CSV from them.

const NAMES = JSON.parse(document.getElementById("names").textContent);
const PACKED = new Map(
  [...document.querySelectorAll("[data-table]")].map((node) => [node.dataset.table, node]),
);

async function unpack(name) {
  const text = atob(PACKED.get(name).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const columns = await new Response(stream).json();
  return columns[0][1].map((_, at) => {
    const row = {};
    for (const [column, values] of columns) row[column] = values[at];
    return row;
  });
}

// Says so if the page holds only part of one of these tables.
function cutNote(...names) {
  const cut = names.filter(
    (name) => PACKED.get(name)?.dataset.kept !== PACKED.get(name)?.dataset.rows,
  );
  return cut.length > 0 && `To keep this page small it holds only part of ${cut.join(" and ")}.`;
}

function groupBy(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (groups.has(key)) groups.get(key).push(row);
    else groups.set(key, [row]);
  }
  return groups;
}

const distinct = (values) => [...new Set(values)];
const sum = (values) => values.reduce((total, value) => total + value, 0);
const hasAny = (rows, key) => rows.some((row) => isShown(row[key]));
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

function extent(values) {
  const finite = values.filter(Number.isFinite);
  if (!finite.length) return [0, 1];
  return [finite.reduce((a, b) => Math.min(a, b)), finite.reduce((a, b) => Math.max(a, b))];
}

// A spreadsheet runs a cell that starts like a formula. Set to another separator, it also starts a
// cell after a semicolon, a tab or a line break. An apostrophe makes it text.
const FORMULA = /(^|[;\t\r\n])(?=[\s"\x00-\x1f]*[=+\-@＝＋－＠])/g;
const PLAIN_NUMBER = /^-\d+(\.\d+)?(e[+-]?\d+)?$/;

function csvCell(value) {
  if (value === null || value === undefined) return "";
  if (typeof value === "boolean" || Number.isFinite(value)) return String(value);
  const text = typeof value === "object" ? JSON.stringify(value) : String(value);
  const safe = PLAIN_NUMBER.test(text) ? text : text.replace(FORMULA, "$1'");
  return `"${safe.replaceAll('"', '""')}"`;
}

function saveCsv(name, rows) {
  const columns = distinct(rows.slice(0, 1000).flatMap(Object.keys));
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))];
  const text = lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
  // Without the byte-order mark, Excel does not read UTF-8.
  download(`${name}.csv`, new Blob(["\ufeff", text], { type: "text/csv" }));
}
