// The feature table, and beside it the feature that is picked.

const MEASURES = [
  { key: "coverage", title: "Filled", format: percent, hint: "Share of rows that have a value" },
  { key: "auc", title: "AUC", format: fixed(3), hint: "0.5 is chance; an id reads near 1" },
  { key: "levels", title: "Values", format: amount, hint: "Distinct values" },
  { key: "pearson", title: "Pearson r", format: fixed(3), hint: "Straight-line link to the label" },
  { key: "spearman", title: "Spearman", format: fixed(3), hint: "Correlation of the ranks" },
  {
    key: "mi_adjusted",
    title: "Adjusted MI",
    format: fixed(4),
    hint: "Mutual information beyond chance",
  },
  { key: "iv", title: "IV", format: fixed(3), hint: "Information value" },
  { key: "psi", title: "PSI", format: fixed(3), hint: "Shift from the earlier day" },
  {
    key: "gain_rows",
    title: "Gain by row",
    format: percent,
    hint: "With no units or times held out",
  },
  { key: "cramers_v", title: "Cramér’s V", format: fixed(3), hint: "χ², scaled from 0 to 1" },
  { key: "log10_p", title: "log₁₀ p", format: fixed(1), ascending: true, hint: "Of the χ² test" },
  { key: "fisher", title: "Fisher", format: fixed(4), hint: "Spread between classes over within" },
  { key: "eta_squared", title: "η²", format: fixed(4), hint: "Share of the variance explained" },
  { key: "best_transform", title: "Best transform", hint: "The one that gives the highest r" },
];
const MEASURES_UNDER_CHART = 7;

const SYNONYMS = { suspect: "may leak", redundant: "duplicate", noise: "useless" };

const verdictTitle = (words) => (words.includes("chosen") ? "Choice" : "Verdict");

// Returns the word to show for a feature. On a selection's page that is the choice, since the
// screen's verdict of a feature alone may differ from it.
function verdictReader(view) {
  if (view.run.command !== "select") return (row) => row.verdict;
  const chosen = new Set(view.rows("selection").filter((row) => row.helps).map((row) => row.feature));
  const inUse = new Set(view.run.in_use);
  return ({ feature }) =>
    chosen.has(feature) ? "chosen" : inUse.has(feature) ? "in use" : "left out";
}

function featureColumns(rows, verdictOf, words) {
  const overBaseline = hasAny(rows, "gain_over_baseline");
  const key = overBaseline ? "gain_over_baseline" : "gain";
  // A leak's gain would leave no room for the bars of the others.
  const most =
    extent(rows.filter((row) => row.verdict !== "suspect").map((row) => row[key]))[1] || 1;
  const cell = (row) => {
    const width = `width:${pixel(100 * Math.min(Math.max(row[key] / most, 0), 1))}%`;
    const style = isGood(verdictOf(row))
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
      title: verdictTitle(words),
      cell: (r) => chip(verdictOf(r)),
      order: (r) => words.indexOf(verdictOf(r)),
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
    all: [...main, { key: "kind", title: "Kind", hint: "How it was measured" }, ...measures],
  };
}

// The chart's figures, with each bucket under its name.
function bucketTable(view, feature, rows, series) {
  const { buckets } = bucketsOf(rows, feature);
  const [format] = labelFormats(view.run);
  return {
    rows: series.flatMap((one) => {
      const own = new Map(one.rows.map((row) => [row.bucket_index, row]));
      const filled = buckets.filter((bucket) => own.has(bucket.bucket_index));
      return filled.map((b) => ({ ...own.get(b.bucket_index), bucket: b.text, line: one.name }));
    }),
    columns: [
      series.length > 1 && { key: "line", title: "Of", hint: "The segment or the class" },
      { key: "bucket", title: "Bucket", hint: "The feature’s values" },
      { key: "count", title: "Rows", format: amount, hint: "The weight of its rows" },
      { key: "label_mean", title: "Label", format, hint: "The label’s rate or mean" },
      intervalColumn(format),
    ],
  };
}

function featureDetail(view, rates, feature, verdict, { bySegment }, update) {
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
      ...bucketTable(view, feature, rows, series),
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
    html(
      "p",
      { class: "why" },
      chip(verdict),
      view.run.command === "select" ? " Judged alone: " : " ",
      feature.why,
    ),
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
  const verdictOf = verdictReader(view);
  const words = view.run.command === "select" ? ["chosen", "in use", "left out"] : NAMES.verdicts;
  const columns = featureColumns(rows, verdictOf, words);
  const kept = remembered("features", { bySegment: true, verdict: null, allMeasures: false });
  const shortlist = rows.filter((row) => isGood(verdictOf(row)));
  const isLinked = (row) => row.feature === PLACE.feature;
  let picked = PLACE.feature === null ? (shortlist[0] ?? rows[0]) : rows.find(isLinked);
  const absent = `This page has no feature “${PLACE.feature}”${view.within}. Pick one in the table.`;
  const detail = liveCard(kept, (...state) =>
    picked
      ? featureDetail(view, rates, picked, verdictOf(picked), ...state)
      : [html("p", { class: "scope" }, absent), note(cutNote("features"))],
  );
  const show = (feature) => {
    picked = feature;
    moveTo({ section: "features", feature: feature.feature, alert: null });
    detail.update({});
    // Where the chart lies under the table, it is drawn out of sight. The focus goes with the view.
    if (detail.offsetTop <= table.node.offsetTop) return;
    detail.tabIndex = -1;
    detail.focus({ preventScroll: true });
    requestAnimationFrame(() => detail.scrollIntoView({ behavior: "smooth" }));
  };
  const verdicts = groupBy(rows, verdictOf);
  const options = words
    .filter((word) => verdicts.has(word) || word === kept.verdict)
    .map((word) => [word, `${word} (${amount(verdicts.get(word)?.length ?? 0)})`]);
  const apply = (changes) => {
    const { verdict, allMeasures } = Object.assign(kept, changes);
    table.node.classList.toggle("all-columns", allMeasures);
    const filter = (row) => verdict === null || verdictOf(row) === verdict;
    table.update({ filter, columns: allMeasures ? columns.all : columns.few });
  };
  const table = new DataTable({
    name: "features",
    rows,
    columns: columns.few,
    pageSize: 15,
    searched: ["feature", verdictOf, (row) => SYNONYMS[row.verdict]],
    pick: show,
    footnote: cutNote("features", "feature_rates"),
    tools: [
      choice(verdictTitle(words), [[null, "any"], ...options], kept.verdict, (verdict) =>
        apply({ verdict }),
      ),
      toggle("All measures", kept.allMeasures, (allMeasures) => apply({ allMeasures })),
    ],
  });
  apply({});
  table.reveal(picked);
  const names = shortlist.map((row) => row.feature).join(",");
  if (names)
    table.node.append(html("h3", {}, "The shortlist"), copyable("Copy the shortlist", names));
  const meaning = hasAny(rows, "gain_over_baseline")
    ? "“Added” is the share of the baseline model’s error that a feature removes, and “alone” what it removes with no model."
    : "Gain is the share of the prediction error that a feature removes by itself.";
  return {
    title: "Features",
    intro: `${meaning} Pick a row to see its chart.`,
    content: cards("split", table.node, detail),
  };
}
