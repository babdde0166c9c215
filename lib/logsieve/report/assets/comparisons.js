// Each challenger's difference from the baseline, with its interval.

const MOST_DIFFERENCES = 40;
const COMPARED = ["better", "worse", "cannot tell"];
const verdictColour = (row) => ({ good: GOOD, bad: BAD })[TONES.get(row.verdict)] ?? SOFT;

// As `_signed` in jobs/evaluate/decisions.py.
function signed(row, key) {
  const width = row.ci_high - row.ci_low || Math.abs(row.difference) || 1;
  const places = Math.min(Math.max(1 - Math.floor(Math.log10(width)), 0), 12);
  return (row[key] > 0 ? "+" : "") + fixed(places)(row[key]);
}

const differenceText = (row) => signed(row, "difference");
const intervalText = (row) =>
  row.ci_low === null
    ? (row.reason ?? "–").replaceAll("_", " ")
    : `${signed(row, "ci_low")} to ${signed(row, "ci_high")}`;

const DIFFERENCE_COLUMNS = [
  { key: "verdict", title: "Verdict", cell: (row) => chip(row.verdict) },
  {
    key: "difference",
    title: "Difference",
    format: number,
    cell: differenceText,
    hint: "Challenger less baseline",
  },
  intervalColumn(number, intervalText),
];
const VALUE_COLUMNS = [
  { key: "value", title: "Value", format: metricValue, hint: "The challenger’s metric" },
  { key: "baseline_value", title: "Baseline", format: metricValue, hint: "The baseline’s metric" },
];

// Rows with a `difference`, its interval and a verdict. `words` are the good, bad and open verdict.
// A row with the text `instead` gets that in place of a dot.
function drawDifferences(sheet, rows, nameOf, { words = COMPARED, format = tick, text } = {}) {
  const room = Math.min(widest(rows.map(nameOf)), (sheet.right - sheet.left) * 0.45);
  const left = sheet.left + room + 14;
  const placed = rows.filter((row) => !row.instead);
  const ticks = roundTicks(
    extent([0, ...placed.flatMap((row) => [row.difference, row.ci_low, row.ci_high])]),
    4,
  );
  const x = linear(ticks[0], ticks.at(-1), left, sheet.right - 6);
  sheet.legend(
    words.map((word) => ({
      name: capitalised(word),
      colour: verdictColour({ verdict: word }),
      mark: "dot",
    })),
  );
  const step = rows.length > 8 ? 22 : 34;
  const bottom = sheet.y + step * rows.length + 4;
  for (const value of ticks)
    sheet.path(
      [
        [x(value), sheet.y + 4],
        [x(value), bottom],
      ],
      value ? GRID : INK,
    );
  for (const [at, row] of rows.entries()) {
    const y = sheet.y + 4 + (at + 0.5) * step;
    sheet.text(left - 14, y, fitted(nameOf(row), room), "end", {
      fill: row.segment === null ? INK : SOFT,
    });
    if (row.ci_low !== null) {
      sheet.path(
        [
          [x(row.ci_low), y],
          [x(row.ci_high), y],
        ],
        verdictColour(row),
        { "stroke-width": 2, class: "interval" },
      );
    }
    if (row.instead) sheet.text(x(0) + 8, y, row.instead, "start", { fill: verdictColour(row) });
    else sheet.dot(x(row.difference), y, verdictColour(row), 4.5);
    const figures = text?.(row) ?? `${differenceText(row)} (${intervalText(row)})`;
    const tip = [nameOf(row), `${figures}: ${row.verdict}`];
    sheet.box(left, y - step / 2, sheet.right - left, step, "none", {
      "pointer-events": "all",
      tip,
    });
  }
  sheet.y = bottom;
  xAxis(sheet, x, ticks, (value) => (value > 0 ? "+" : "") + format(value));
}

function differencesFigure(view, picked) {
  const title = metricTitle(picked);
  const alike = view
    .ofAllSegments("comparisons")
    .filter(
      (row) =>
        row.metric === picked.metric && metricTitle(row) === title && row.difference !== null,
    );
  const overall = alike.filter((row) => row.segment === view.segment);
  // With no segment chosen, the picked challenger is also shown in each one, its losses first.
  const segments = alike
    .filter((row) => view.segment === null && row.segment !== null && row.model === picked.model)
    .sort((a, b) => (b.verdict === "worse") - (a.verdict === "worse"));
  const others = overall.filter((row) => row.model !== picked.model);
  const all = [picked, ...segments, ...others];
  const rows = [picked, ...segments.slice(0, MOST_DIFFERENCES / 2), ...others].slice(
    0,
    MOST_DIFFERENCES,
  );
  const nameOf = (row) =>
    row.segment === view.segment ? row.model : `${row.model}, ${view.nameSegment(row.segment)}`;
  const draw = (sheet) => {
    sheet.heading(
      `${title}: difference from ${picked.baseline}${view.within}`,
      picked.metric === "calibration"
        ? `A calibration of 1 is ideal, so the colours say which is nearer to 1. ${picked.model} has ` +
            `${number(picked.value)}, and ${picked.baseline} has ${number(picked.baseline_value)}.`
        : "A 95% interval that clears the zero line is more than chance.",
    );
    drawDifferences(sheet, rows, nameOf);
  };
  const footnote =
    rows.length < all.length &&
    `${rows.length} of ${amount(all.length)} are drawn; the CSV has all.`;
  const columns = [
    MODEL,
    hasAny(all, "segment") && { key: "segment", title: "Segment" },
    ...VALUE_COLUMNS,
    ...DIFFERENCE_COLUMNS,
  ];
  return figure({ name: "differences", draw, rows: all, columns, footnote });
}

function daysFigure(view, picked) {
  const days = view
    .ofAllRows("by_day")
    .filter(
      (row) =>
        row.model === picked.model && metricTitle(row) === picked.title && row.difference !== null,
    );
  const draw = (sheet) => {
    sheet.heading(
      `${picked.title} by day`,
      `${picked.model} less ${picked.baseline}, over all segments`,
    );
    drawDifferences(sheet, days.slice(-MOST_DIFFERENCES), (row) => row.day);
  };
  const footnote = days.length > MOST_DIFFERENCES && `The last ${MOST_DIFFERENCES} days are drawn.`;
  const columns = [{ key: "day", title: "Day" }, ...VALUE_COLUMNS, ...DIFFERENCE_COLUMNS];
  return days.length > 0 && figure({ name: "by-day", draw, rows: days, columns, footnote });
}

function comparisonsSection(view) {
  const rows = byImportance(view.rows("comparisons").filter((row) => row.difference !== null)).map(
    (row) => ({ ...row, title: metricTitle(row) }),
  );
  if (!rows.length) return null;
  const kept = remembered("comparisons", {});
  const picked = () =>
    rows.find((r) => r.model === kept.model && r.title === kept.title) ?? rows[0];
  const chart = liveCard(kept, () => [
    differencesFigure(view, picked()),
    daysFigure(view, picked()),
  ]);
  const several = distinct(rows.map((row) => row.model)).length > 1;
  const table = new DataTable({
    name: "comparisons",
    rows,
    pageSize: 8,
    searched: ["model", "title", "verdict"],
    pick: ({ model, title }) => chart.update({ model, title }),
    footnote: cutNote("comparisons"),
    columns: [
      several && { key: "model", title: "Challenger" },
      { key: "title", title: "Metric", hint: "What is compared" },
      ...DIFFERENCE_COLUMNS,
    ],
  });
  table.reveal(picked());
  return {
    title: "Differences",
    intro: `${several ? "Each challenger" : rows[0].model} against ${rows[0].baseline}, on the same rows. Pick a row to draw its metric.`,
    content: cards("two", table.node, chart),
  };
}
