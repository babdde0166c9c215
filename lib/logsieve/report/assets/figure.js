// A chart, drawn as SVG at the width that it is shown in. Its title, legend and colours are all
// inside the SVG, so that a saved chart stands alone.

const INK = "#1b2333",
  SOFT = "#5b6577",
  GRID = "#e8ebf0",
  GREY = "#aab3c2";
const GOOD = "#12855a",
  BAD = "#cf3129";
const COLOURS = [
  "#2a62dd",
  "#e4701e",
  "#11997a",
  "#b0479f",
  "#b89200",
  "#4fb0e0",
  "#8a5a3c",
  "#6b7280",
];
const FONT = "Inter, system-ui, 'Segoe UI', Helvetica, Arial, sans-serif";
const SAVED_WIDTH = 860;
const RULER = document.createElement("canvas").getContext("2d");

function textWidth(text, size = 11, weight = 400) {
  RULER.font = `${weight} ${size}px ${FONT}`;
  return RULER.measureText(printable(text)).width;
}

// Cuts out the middle, since names often differ only at their ends.
function fitted(text, room, size, weight) {
  const letters = Array.from(printable(text));
  let shown = letters.join("");
  for (let kept = Math.min(letters.length, 160); kept > 2; kept--) {
    if (textWidth(shown, size, weight) <= room + 0.5) break;
    const tail = Math.ceil(kept / 3);
    shown = `${letters.slice(0, kept - 1 - tail).join("")}…${letters.slice(-tail).join("")}`;
  }
  return shown;
}

const widest = (texts) => Math.max(0, ...texts.map((text) => textWidth(text)));
const pixel = (value) => Math.round(value * 10) / 10;

// Drawn from the top down: `y` is where the next part starts. `stops` are the places that the arrow
// keys visit, each {x, y, tip}.
class Sheet {
  constructor(width, margin) {
    Object.assign(this, { left: margin, right: width - margin, y: margin, nodes: [], stops: [] });
  }

  add(tag, attributes, ...children) {
    const node = svg(tag, attributes, children);
    this.nodes.push(node);
    return node;
  }

  text(x, y, text, anchor = "start", attributes = {}) {
    const place = { x: pixel(x), y: pixel(y), dy: "0.35em", "text-anchor": anchor };
    this.add("text", { ...place, fill: SOFT, ...attributes }, text);
  }

  path(points, stroke, attributes = {}) {
    const d = `M${points.map((point) => point.map(pixel).join(" ")).join("L")}`;
    this.add("path", { d, stroke, fill: "none", "stroke-linejoin": "round", ...attributes });
  }

  box(x, y, width, height, colour, attributes = {}) {
    const size = { x: pixel(x), y: pixel(y), width: pixel(width), height: pixel(height) };
    if (attributes.tip)
      this.stops.push({ x: x + width / 2, y: y + height / 2, tip: () => attributes.tip });
    return this.add("rect", { ...size, fill: colour, ...attributes });
  }

  dot(x, y, colour, r = 3.5, attributes = {}) {
    return this.add("circle", { cx: pixel(x), cy: pixel(y), r, fill: colour, ...attributes });
  }

  mark(kind, x, y, colour) {
    if (kind === "dot") this.dot(x, y, colour);
    else if (kind === "ring") this.dot(x, y, "none", 6, { stroke: colour, "stroke-width": 1.8 });
    else if (kind === "diamond") {
      const corners = [
        [x - 4.5, y],
        [x, y - 4.5],
        [x + 4.5, y],
        [x, y + 4.5],
        [x - 4.5, y],
      ];
      this.path(corners, colour, { "stroke-width": 1.1, class: "diamond" });
    } else {
      const style = kind === "dashed" ? { "stroke-dasharray": "3 3" } : { "stroke-width": 2 };
      this.path(
        [
          [x - 7, y],
          [x + 7, y],
        ],
        colour,
        style,
      );
    }
  }

  heading(title, subtitle) {
    const room = this.right - this.left;
    const style = { fill: INK, "font-size": 14, "font-weight": 600 };
    this.text(this.left, this.y + 10, fitted(title, room, 14, 600), "start", style);
    this.y += 21;
    let line = "";
    const flush = () => {
      this.text(this.left, this.y + 8, fitted(line, room, 12), "start", { "font-size": 12 });
      this.y += 17;
    };
    for (const word of subtitle.split(" ")) {
      const longer = line ? `${line} ${word}` : word;
      const fits = !line || textWidth(longer, 12) <= room;
      if (!fits) flush();
      line = fits ? longer : word;
    }
    flush();
    this.y += 5;
  }

  // Each entry is {name, colour, mark}.
  legend(entries) {
    let x = this.left;
    for (const { name, colour, mark = "line" } of entries) {
      const text = fitted(name, Math.min(220, this.right - this.left - 20));
      if (x > this.left && x + 19 + textWidth(text) > this.right)
        [x, this.y] = [this.left, this.y + 18];
      this.mark(mark, x + 7, this.y + 8, colour);
      this.text(x + 19, this.y + 8, text, "start", { fill: INK });
      x += 33 + textWidth(text);
    }
    if (entries.length) this.y += 20;
  }
}

function drawn(draw, width, margin = 0) {
  const sheet = new Sheet(width, margin);
  draw(sheet);
  const height = Math.ceil(sheet.y + margin);
  const size = { width, height, viewBox: `0 0 ${width} ${height}` };
  const title = sheet.nodes[0].textContent;
  const style = { "font-family": FONT, "font-size": 11, role: "img", "aria-label": title };
  const paper = svg("rect", { width, height, fill: "#fff" });
  return Object.assign(svg("svg", { ...size, ...style }, paper, sheet.nodes), {
    stops: sheet.stops,
  });
}

const asFile = (draw) =>
  new Blob([new XMLSerializer().serializeToString(drawn(draw, SAVED_WIDTH, 20))], {
    type: "image/svg+xml",
  });

async function savePng(name, draw) {
  const image = html("img", { src: URL.createObjectURL(asFile(draw)) });
  await image.decode();
  const canvas = html("canvas", { width: 2 * image.naturalWidth, height: 2 * image.naturalHeight });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  canvas.toBlob((blob) => download(`${name}.png`, blob));
}

// The arrow keys step through a chart's figures, which are shown and also read out.
function keyboardHolder() {
  let at = -1;
  const marker = svg("circle", { r: 5, fill: "none", stroke: INK, "stroke-width": 2 });
  const leave = () => (marker.remove(), hideTip());
  const onkeydown = (event) => {
    const chart = holder.firstChild;
    const last = chart.stops.length - 1;
    const moves = { ArrowRight: at + 1, ArrowLeft: at - 1, Home: 0, End: last };
    const jump = Math.ceil(last / 20);
    const next = { ...moves, ArrowDown: at + jump, ArrowUp: at - jump }[event.key];
    if (event.key === "Escape") leave();
    if (next === undefined || last < 0) return;
    event.preventDefault();
    const { x, y, tip } = chart.stops[(at = Math.min(Math.max(next, 0), last))];
    chart.append(build(marker, { cx: x, cy: y }, []));
    const { left, top } = chart.getBoundingClientRect();
    showTip(tip(), left + x, top + y);
    fill(document.getElementById("spoken"), tip().filter(isShown).join(". "));
  };
  const label = "Chart. The arrow keys read its figures.";
  const attributes = { tabindex: 0, role: "application", "aria-label": label };
  const holder = html("div", { ...attributes, onkeydown, onblur: leave });
  return holder;
}

// `rows` are the numbers behind the chart, and `columns` those that its table shows.
function figure({ name, draw, rows, columns, tools, footnote }) {
  // The ruler has no height, so that drawing cannot set its observer off again.
  const [ruler, holder, listing] = [html("div"), keyboardHolder(), html("div")];
  new ResizeObserver(() => {
    if (ruler.clientWidth) fill(holder, drawn(draw, ruler.clientWidth));
  }).observe(ruler);
  const kind = name.split("-")[0];
  const kept = remembered(`figure ${kind}`, { isListed: false });
  const list = (isListed) => {
    const shown = isListed && { name: `${name} figures`, rows, columns };
    fill(listing, shown && new DataTable({ ...shown, pageSize: 18 }).node).hidden = !isListed;
    lister.ariaExpanded = kept.isListed = isListed;
  };
  const lister = button("Table", () => list(listing.hidden));
  list(kept.isListed);
  const saving = html(
    "span",
    { class: "end" },
    lister,
    button("PNG", () => savePng(name, draw)),
    button("SVG", () => download(`${name}.svg`, asFile(draw))),
    button("CSV", () => saveCsv(name, rows)),
  );
  return html(
    "figure",
    { "data-name": name },
    html("div", { class: "tools" }, tools),
    html("div", {}, ruler, holder),
    html("div", { class: "tools foot" }, note(footnote), saving),
    listing,
  );
}

// A card that draws itself again when one of its controls changes its state.
function liveCard(state, content) {
  const node = card();
  node.update = (changes) =>
    keepingFocus(node, () => fill(node, content(Object.assign(state, changes), node.update)));
  node.update({});
  return node;
}
