// Builds elements. Text only ever enters the page as text nodes and attribute values.

// As `printable` in errors.py, and also the two characters that XML forbids.
const UNSAFE = /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]/g;

function printable(text) {
  return String(text).replace(UNSAFE, (found) => {
    const code = found.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

const isShown = (part) => part !== null && part !== undefined && part !== false && part !== "";

function fill(node, ...children) {
  const parts = children.flat(Infinity).filter(isShown);
  node.replaceChildren(...parts.map((part) => (part instanceof Node ? part : printable(part))));
  return node;
}

// A function is a listener, and `tip` is the lines of a tooltip.
function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "tip") attachTip(node, () => value);
    else if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (isShown(value)) node.setAttribute(name, printable(value));
  }
  return fill(node, children);
}

const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function attachTip(node, linesAt) {
  const tip = document.getElementById("tip");
  const show = (event) => {
    fill(
      tip,
      linesAt(event)
        .filter(isShown)
        .map((line) => html("p", {}, line)),
    ).hidden = false;
    const room = document.documentElement.clientWidth - tip.offsetWidth - 6;
    const above = event.clientY - tip.offsetHeight - 12;
    tip.style.left = `${Math.max(Math.min(event.clientX + 12, room), 0)}px`;
    tip.style.top = `${above > 0 ? above : event.clientY + 18}px`;
  };
  node.addEventListener("pointermove", show);
  node.addEventListener("pointerdown", show);
  node.addEventListener("pointerleave", (event) => (tip.hidden = event.pointerType !== "touch"));
}

const button = (text, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, ...attributes }, text);
const card = (...children) => html("div", { class: "card" }, children);
const cards = (layout, ...children) => html("div", { class: `cards ${layout}` }, children);
const note = (text) => text && html("p", { class: "note" }, text);
const nameCell = (name) => name !== null && html("bdi", { title: name }, name);

const TONES = new Map([
  ...["keep", "needed", "better"].map((word) => [word, "good"]),
  ...["suspect", "worse"].map((word) => [word, "bad"]),
  ...["weak", "unstable", "cannot tell"].map((word) => [word, "care"]),
]);
const chip = (word) => html("span", { class: `chip ${TONES.get(word) ?? "plain"}` }, word);

// `options` are [value, text]. With only one there is nothing to choose.
function choice(title, options, chosen, choose) {
  if (options.length < 2) return null;
  const select = html(
    "select",
    { "aria-label": title, onchange: () => choose(options[select.selectedIndex][0]) },
    options.map(([value, text]) => html("option", { selected: value === chosen }, text)),
  );
  return html("label", {}, title, select);
}

function toggle(title, checked, change) {
  const onchange = (event) => change(event.target.checked);
  return html("label", {}, html("input", { type: "checkbox", checked, onchange }), title);
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  const safe = name.replace(/[^\p{L}\p{N}._-]+/gu, "_").replace(/^\.+/, "");
  html("a", { href, download: Array.from(safe).slice(-80).join("") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
