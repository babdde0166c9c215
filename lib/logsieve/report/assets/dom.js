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

let tipTimer;

function showTip(lines, x, y) {
  const tip = document.getElementById("tip");
  const paragraphs = lines.filter(isShown).map((line) => html("p", {}, line));
  fill(tip, paragraphs).hidden = false;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 6;
  const above = y - tip.offsetHeight - 12;
  tip.style.left = `${Math.max(Math.min(x + 12, room), 0)}px`;
  tip.style.top = `${above > 0 ? above : y + 18}px`;
  clearTimeout(tipTimer);
}

const hideTip = () => (document.getElementById("tip").hidden = true);

function attachTip(node, linesAt) {
  const show = (event) => showTip(linesAt(event), event.clientX, event.clientY);
  node.addEventListener("pointermove", show);
  node.addEventListener("pointerdown", show);
  // A finger leaves as soon as it is lifted, so its tooltip stays for a moment.
  node.addEventListener("pointerleave", (event) =>
    event.pointerType === "touch" ? (tipTimer = setTimeout(hideTip, 2500)) : hideTip(),
  );
}

// Replaces what `root` holds, and gives the focus to the control that takes the old one's place.
function keepingFocus(root, redraw) {
  const controls = () => [...root.querySelectorAll("a, button, input, select, [tabindex]")];
  const keyOf = (node) => node.dataset.key ?? node.ariaLabel ?? node.textContent;
  const alike = (key) => controls().filter((node) => keyOf(node) === key);
  const focused = document.activeElement;
  const place = controls().indexOf(focused);
  const turn = place >= 0 && alike(keyOf(focused)).indexOf(focused);
  redraw();
  if (place < 0 || focused.isConnected) return;
  const heirs = [alike(keyOf(focused))[turn], ...controls().slice(place), ...controls().reverse()];
  heirs.find((node) => node && !node.disabled)?.focus({ preventScroll: true });
}

const button = (text, onclick, attributes = {}) =>
  html("button", { type: "button", onclick, ...attributes }, text);
const card = (...children) => html("div", { class: "card" }, children);
const cards = (layout, ...children) => html("div", { class: `cards ${layout}` }, children);
const note = (text) => text && html("p", { class: "note" }, text);
// On a narrow screen, a name breaks after a separator rather than in mid-word.
const breakable = (text) =>
  String(text)
    .split(/(?<=[_,*/])/)
    .map((part, at) => [at > 0 && html("wbr"), part]);
const nameCell = (name) => name !== null && html("bdi", { title: name }, breakable(name));

const TONES = new Map([
  ...["keep", "add", "needed", "better", "helps", "chosen"].map((word) => [word, "good"]),
  ...["suspect", "worse", "hurts", "drop"].map((word) => [word, "bad"]),
  ...["weak", "unstable", "cannot tell", "unclear"].map((word) => [word, "care"]),
]);
const isGood = (word) => TONES.get(word) === "good";
const chip = (word) => html("span", { class: `chip ${TONES.get(word) ?? "plain"}` }, word);

// An option is [value, text], or a text that is its own value. With one there is nothing to choose.
function choice(title, given, chosen, choose) {
  const options = given.map((one) => (Array.isArray(one) ? one : [one, one]));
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
  return html(
    "label",
    {},
    html("input", { type: "checkbox", checked, onchange, "data-key": title }),
    title,
  );
}

// Text to paste elsewhere. Where the clipboard is closed to the page, the text is left selected.
function copyable(title, text) {
  const code = html("code", {}, breakable(text));
  let timer;
  const copy = async () => {
    getSelection().selectAllChildren(code);
    const copied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    fill(copier, copied ? "Copied" : "Selected");
    clearTimeout(timer);
    timer = setTimeout(() => fill(copier, "Copy"), 2000);
  };
  const copier = button("Copy", copy, { "aria-label": title });
  const opener = button("Show all", () => {
    const isOpen = code.classList.toggle("whole");
    fill(opener, isOpen ? "Show less" : "Show all");
  });
  // Showing the button resizes the text, which must wait until the observer is done.
  const offer = () => (opener.hidden = !code.className && code.scrollHeight <= code.clientHeight + 1);
  opener.hidden = true;
  new ResizeObserver(() => requestAnimationFrame(offer)).observe(code);
  return html("div", { class: "copyable" }, code, html("span", {}, copier, opener));
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  const safe = name.replace(/[^\p{L}\p{N}._-]+/gu, "_").replace(/^\.+/, "");
  html("a", { href, download: Array.from(safe).slice(-80).join("") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
