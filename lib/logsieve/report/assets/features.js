// The feature table, and beside it the feature that is picked.

const MEASURES = [
  { key: "coverage", title: "Filled", format: percent, hint: "Share of rows that have a value" },
  { key: "auc", title: "AUC", format: fixed(3), hint: "0.5 is chance; an id reads near 1" },
  { key: "levels", title: "Values", format: amount, hint: "Distinct values" },
  { key: "pearson", title: "Pearson r", format: fixed(3) },
  { key: "spearman", title: "Spearman", format: fixed(3) },
  {
    key: "mi_adjusted",
    title: "Adjusted MI",
    format: fixed(4),
    hint: "Mutual information beyond chance",
  },
  { key: "iv", title: "IV", format: fixed(3), hint: "Information value" },
  { key: "psi", title: "PSI", format: fixed(3), hint: "Shift from the earlier day" },
  { key: "gain_rows", title: "Gain by row", format: percent },
  { key: "cramers_v", title: "Cramér’s V", format: fixed(3) },
  { key: "log10_p", title: "log₁₀ p", format: fixed(1), ascending: true },
  { key: "fisher", title: "Fisher", format: fixed(4) },
  { key: "eta_squared", title: "η²", format: fixed(4) },
  { key: "best_transform", title: "Best transform" },
];
const MEASURES_UNDER_CHART = 7;

function featureColumns(rows) {
  const overBaseline = hasAny(rows, "gain_over_baseline");
  const key = overBaseline ? "gain_over_baseline" : "gain";
  // A leak's gain would leave no room for the bars of the others.
  const most =
    extent(rows.filter((row) => row.verdict !== "suspect").map((row) => row[key]))[1] || 1;
  const cell = (row) => {
    const width = `width:${pixel(100 * Math.min(Math.max(row[key] / most, 0), 1))}%`;
    const style =
      row.verdict === "keep"
        ? width
        : `${width};background:${row.verdict === "suspect" ? BAD : GREY}`;
    return [percent(row[key]), html("span", { class: "meter" }, html("span", { style }))];
  };
  const alone = {
    key: "gain",
    title: "Gain",
    format: percent,
    hint: "Share of the error that it removes alone",
  };
  const added = {
    key,
    title: "Added",
    format: percent,
    hint: "Share of the baseline’s error that it removes",
  };
  const main = [
    { key: "rank", title: "#", format: amount, ascending: true },
    { key: "feature", title: "Feature" },
    {
      key: "verdict",
      title: "Verdict",
      cell: (r) => chip(r.verdict),
      order: (r) => NAMES.verdicts.indexOf(r.verdict),
    },
    ...(overBaseline
      ? [
          { ...added, cell },
          { ...alone, title: "Alone" },
        ]
      : [{ ...alone, cell }]),
  ];
  const measures = MEASURES.filter((column) => hasAny(rows, column.key));
  return {
    few: [...main, ...measures.slice(0, overBaseline ? 0 : 1)],
    all: [...main, { key: "kind", title: "Kind" }, ...measures],
  };
}

function featureDetail(view, rates, { feature, bySegment }, update) {
  const rows = rates.get(feature.feature) ?? [];
  const series = rows.length ? rateSeries(rows, view, bySegment) : [];
  const segments = distinct(rows.map((row) => row.segment)).length - 1;
  const canSplit = segments > 0 && view.segment === null && view.run.task !== "multiclass";
  const hidden = canSplit && bySegment && segments > MOST_SEGMENTS_DRAWN;
  const chart =
    series.length > 0 &&
    figure({
      name: `feature-${feature.feature}`,
      draw: (sheet) => drawFeature(sheet, view, feature, rows, series),
      rows: series.flatMap((one) => one.rows),
      footnote:
        hidden &&
        `The ${MOST_SEGMENTS_DRAWN} largest of ${amount(segments)} segments. Choose any other at the top.`,
    });
  if (chart && canSplit) {
    chart
      .querySelector(".foot")
      .prepend(toggle("By segment", bySegment, (on) => update({ bySegment: on })));
  }
  const figures = MEASURES.slice(0, MEASURES_UNDER_CHART).filter(
    ({ key }) => feature[key] !== null,
  );
  return [
    chart || [
      html("h3", {}, feature.feature),
      note(cutNote("feature_rates") || "This result holds no buckets to draw it from."),
    ],
    html("p", { class: "why" }, chip(feature.verdict), " ", feature.why),
    html(
      "dl",
      { class: "figures" },
      figures.map(({ key, title, format, hint }) =>
        html("div", { title: hint }, html("dt", {}, title), html("dd", {}, format(feature[key]))),
      ),
    ),
  ];
}

function featuresSection(view) {
  const rows = view.rows("features");
  if (!rows.length) return null;
  const rates = groupBy(view.ofAllSegments("feature_rates"), (row) => row.feature);
  const columns = featureColumns(rows);
  const first =
    rows.find((row) => row.feature === view.memory.feature) ??
    rows.find((row) => row.verdict === "keep") ??
    rows[0];
  const detail = liveCard({ feature: first, bySegment: true }, (...state) =>
    featureDetail(view, rates, ...state),
  );
  const show = (feature) => {
    view.memory.feature = feature.feature;
    detail.update({ feature });
    // Where the chart lies under the table, it is drawn out of sight.
    const isBelow = detail.offsetTop > table.node.offsetTop;
    if (isBelow) requestAnimationFrame(() => detail.scrollIntoView({ behavior: "smooth" }));
  };
  const verdicts = groupBy(rows, (row) => row.verdict);
  const options = NAMES.verdicts
    .filter((word) => verdicts.has(word))
    .map((word) => [word, `${word} (${amount(verdicts.get(word).length)})`]);
  const table = new DataTable({
    name: "features",
    rows,
    columns: columns.few,
    pageSize: 15,
    searched: ["feature", "verdict"],
    pick: show,
    footnote: cutNote("features", "feature_rates"),
    tools: [
      choice("Verdict", [[null, "any"], ...options], null, (word) =>
        table.update({ filter: (row) => word === null || row.verdict === word }),
      ),
      toggle("All measures", false, (on) => {
        table.node.classList.toggle("all-columns", on);
        table.update({ columns: on ? columns.all : columns.few });
      }),
    ],
  });
  table.reveal(first);
  const meaning = hasAny(rows, "gain_over_baseline")
    ? "“Added” is the share of the baseline model’s error that a feature removes, and “alone” what it removes with no model."
    : "Gain is the share of the prediction error that a feature removes by itself.";
  return {
    title: "Features",
    intro: `${meaning} Pick a row to see its chart.`,
    content: cards("split", table.node, detail),
  };
}
