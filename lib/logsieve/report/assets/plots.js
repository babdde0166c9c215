// Axes, and the two kinds of plot that several sections share.

// About `count` round values that span the range.
function roundTicks([low, high], count, least = 0) {
  if (high - low <= 1e-9 * Math.abs(high)) {
    const room = Math.abs(high) * 0.1 || 1;
    [low, high] = [low >= 0 ? Math.max(low - room, 0) : low - room, high + room];
  }
  const rough = Math.max((high - low) / count, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((times) => times * unit >= rough * 0.8);
  const [first, last] = [Math.floor(low / step + 1e-9), Math.ceil(high / step - 1e-9)];
  return Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step);
}

const linear = (low, high, from, to) => (value) =>
  high === low ? (from + to) / 2 : from + ((value - low) / (high - low)) * (to - from);

// Draws grid lines and their labels, moves the sheet below them, and returns the scale.
function yAxis(sheet, left, height, ticks, format) {
  const top = sheet.y + 8;
  const scale = linear(ticks[0], ticks.at(-1), top + height, top);
  for (const value of ticks) {
    sheet.path(
      [
        [left, scale(value)],
        [sheet.right, scale(value)],
      ],
      GRID,
    );
    sheet.text(left - 6, scale(value), format(value), "end");
  }
  sheet.y = top + height;
  return scale;
}

function xAxis(sheet, scale, ticks, format, title) {
  const room = widest(ticks.map(format)) + 12;
  let free = -Infinity;
  for (const value of ticks) {
    const half = textWidth(format(value)) / 2;
    const x = Math.min(scale(value), sheet.right - half);
    if (x < free) continue;
    sheet.path(
      [
        [scale(value), sheet.y],
        [scale(value), sheet.y + 4],
      ],
      GREY,
    );
    sheet.text(x, sheet.y + 13, format(value), "middle");
    free = x + room;
  }
  sheet.y += 22;
  if (!title) return;
  sheet.text((scale(ticks[0]) + scale(ticks.at(-1))) / 2, sheet.y + 7, title, "middle");
  sheet.y += 16;
}

// A series is {name, colour, points}; a point is {x, y, tip, ring}, and a null y breaks the line.
// `guide` is a dashed line: {name, points}. An axis is {ticks, format, title}.
function linePlot(sheet, { series, x, y, height = 220, guide, ring, dots = true }) {
  const points = series.flatMap((one) => one.points.filter((p) => p.y !== null));
  const ringed = points.filter((point) => point.ring);
  sheet.legend([
    ...series.filter((one) => one.name !== undefined),
    ...(guide ? [{ name: guide.name, colour: SOFT, mark: "dashed" }] : []),
    ...(ringed.length ? [{ ...ring, mark: "ring" }] : []),
  ]);
  const yTicks =
    y.ticks ?? roundTicks(extent([...points.map((p) => p.y), ...(y.including ?? [])]), 4);
  const left = sheet.left + widest(yTicks.map(y.format)) + 8;
  const top = sheet.y;
  const yAt = yAxis(sheet, left, height, yTicks, y.format);
  const inset = x.inset ?? 0;
  const xAt = linear(x.ticks[0], x.ticks.at(-1), left + inset, sheet.right - Math.max(inset, 2));
  const place = (point) => [xAt(point.x), yAt(point.y)];
  if (guide) sheet.path(guide.points.map(place), SOFT, { "stroke-dasharray": "3 3" });
  for (const { colour, points: own } of series) {
    const runs = [[]];
    for (const point of own) point.y === null ? runs.push([]) : runs.at(-1).push(place(point));
    for (const run of runs.filter((one) => one.length)) {
      sheet.path(run, colour, { "stroke-width": 1.8 });
      if ((dots && own.length <= 45) || run.length === 1)
        run.forEach((at) => sheet.dot(...at, colour, 2.6));
    }
  }
  for (const point of ringed) sheet.mark("ring", ...place(point), ring.colour);
  if (points.length)
    followPointer(sheet, [left, top, sheet.right - left, sheet.y - top], points, place);
  xAxis(sheet, xAt, x.ticks, x.format, x.title);
}

// Tells of the point that is nearest to the pointer.
function followPointer(sheet, area, points, place) {
  sheet.stops.push(...points.map((p) => ({ x: place(p)[0], y: place(p)[1], tip: p.tip })));
  const marker = sheet.dot(0, 0, INK, 0);
  const cover = sheet.box(...area, "none", {
    "pointer-events": "all",
    onpointerleave: () => marker.setAttribute("r", 0),
  });
  attachTip(cover, (event) => {
    const toChart = cover.getScreenCTM().inverse();
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toChart);
    const away = (point) => Math.hypot(place(point)[0] - x, place(point)[1] - y);
    const nearest = points.reduce((best, point) => (away(point) < away(best) ? point : best));
    const [cx, cy] = place(nearest);
    build(marker, { cx, cy, r: 4 }, []);
    return nearest.tip();
  });
}

// From near white to blue, or to orange below zero.
function shade(share) {
  const end = share < 0 ? [196, 84, 12] : [22, 62, 168];
  const mixed = [243, 246, 251].map(
    (from, at) => from + (end[at] - from) * Math.min(Math.abs(share), 1),
  );
  return `rgb(${mixed.map(Math.round).join(",")})`;
}

// The pairs of `names`, each once. `cellOf(a, b)` gives {value, tip, outlined}, or nothing.
function heatMap(sheet, { names, cellOf, format, most, hasNegative }) {
  const width = sheet.right - sheet.left;
  const room = Math.min(widest(names), width * 0.27, 150);
  const left = sheet.left + room + 8;
  const size = Math.min((sheet.right - left) / (names.length - 1), 96);
  const height = Math.min(size, names.length > 6 ? 30 : 48);
  const hasFigures = size >= widest([format(-most), format(most * 0.88)]) + 8;
  const font = { "font-size": Math.min(11, Math.floor(height)), fill: INK };
  colourKey(sheet, hasNegative ? -most : 0, most, format);
  for (const [row, name] of [...names.entries()].slice(1)) {
    const middle = sheet.y + height / 2;
    sheet.text(left - 6, middle, fitted(name, room, font["font-size"]), "end", font);
    for (const [column, other] of names.slice(0, row).entries()) {
      const { value = null, tip = ["Not measured"], outlined } = cellOf(other, name) ?? {};
      const style = outlined
        ? { stroke: BAD, "stroke-width": 2 }
        : value === null
          ? { stroke: GRID }
          : {};
      const x = left + column * size;
      const depth = (hasNegative ? value : Math.max(value, 0)) / most;
      const colour = value === null ? "#fff" : shade(depth);
      sheet.box(x + 1, sheet.y + 1, size - 2, height - 2, colour, {
        ...style,
        class: "cell",
        tip: [`${other} and ${name}`, ...tip],
      });
      if (!hasFigures) continue;
      // A cell has the same colour in both themes, so its text must too.
      const fill = value === null ? SOFT : Math.abs(depth) > 0.55 ? "white" : "black";
      sheet.text(x + size / 2, middle, format(value), "middle", { fill, "pointer-events": "none" });
    }
    sheet.y += height;
  }
  const below = names.slice(0, -1).map((name) => fitted(name, room, font["font-size"]));
  const angle = widest(below) < size - 4 ? 0 : size < 18 ? 90 : 45;
  bandLabels(sheet, below, (at) => left + (at + 0.5) * size, angle, font);
}

// Writes each text that is not empty under its band, turned up by `angle` degrees.
function bandLabels(sheet, texts, centre, angle, font) {
  for (const [at, text] of [...texts.entries()].filter(([, text]) => text)) {
    const [x, y] = [pixel(centre(at)), pixel(sheet.y + (angle ? 9 : 13))];
    const transform = angle > 0 && `rotate(${-angle} ${x} ${y})`;
    sheet.text(x, y, text, angle ? "end" : "middle", { transform, ...font });
  }
  sheet.y += 22 + widest(texts) * Math.sin((angle * Math.PI) / 180);
}

function colourKey(sheet, low, high, format) {
  const left = sheet.left + textWidth(format(low)) + 6;
  sheet.text(sheet.left, sheet.y + 8, format(low));
  for (let step = 0; step <= 10; step++) {
    sheet.box(
      left + 10 * step,
      sheet.y + 3,
      10,
      10,
      shade((low + ((high - low) * step) / 10) / high),
    );
  }
  sheet.text(left + 116, sheet.y + 8, format(high));
  sheet.y += 26;
}

// Looks a pair's row up by its two names, in either order.
function pairFinder(rows, first, second) {
  const pairs = new Map(rows.map((row) => [JSON.stringify([row[first], row[second]]), row]));
  return (a, b) => pairs.get(JSON.stringify([a, b])) ?? pairs.get(JSON.stringify([b, a]));
}
