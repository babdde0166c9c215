// Each model's metrics, and its ROC, precision-recall and calibration curves.

const HEADLINES = NAMES.headlines;
const METRICS_AT_FIRST = 7;
const MODEL = { key: "model", title: "Model" };

function metricTitle({ metric, at, threshold, class: name }) {
  const cut = threshold ?? at;
  const title = titled(metric) + (cut === null ? "" : ` @${number(cut)}`);
  return name === null ? title : `${title} (${name})`;
}

const isHeadline = (row) => HEADLINES.includes(row.metric) && row.class === null;

// As `headlines` in text.py, with the other metrics after them.
function byImportance(rows) {
  const place = (row) =>
    isHeadline(row) ? 2 * HEADLINES.indexOf(row.metric) + (row.at === null) : 1e3;
  return rows.toSorted((a, b) => place(a) - place(b));
}

// A precision on fewer rows than this is shown with their number.
const FEW_CALLS = 100;

function metricsTable(view, rows) {
  const valueOf = (row, name) =>
    rows.find((one) => one.metric === name && one.model === row.model && one.class === row.class)
      ?.value;
  // The bounds of an exact AUC say nothing.
  const isIdle = (row) => /^auc_(low|high)$/.test(row.metric) && row.value === valueOf(row, "auc");
  const defined = byImportance(rows.filter((row) => row.value !== null && !isIdle(row)));
  const titles = distinct(defined.map(metricTitle));
  const first = distinct(defined.filter(isHeadline).map(metricTitle)).slice(0, METRICS_AT_FIRST);
  const byModel = [...groupBy(rows, (row) => row.model)].map(([model, own]) => {
    const values = new Map(own.map((row) => [metricTitle(row), row.value]));
    return {
      model,
      ...Object.fromEntries(titles.map((title) => [title, values.get(title) ?? null])),
    };
  });
  const calls = new Map(
    view.rows("confusion").map((row) => {
      const name = view.run.task === "multiclass" ? row.class : null;
      const title = metricTitle({ ...row, metric: "precision", at: null, class: name });
      return [JSON.stringify([row.model, title]), row.tp + row.fp];
    }),
  );
  const cellOf = (title) => (row) => {
    const count = calls.get(JSON.stringify([row.model, title]));
    return (
      metricValue(row[title]) + (count && count < FEW_CALLS ? ` of ${counted(count, "row")}` : "")
    );
  };
  const hints = new Map(
    defined.map((row) => [metricTitle(row), NAMES.declared[row.metric]?.meaning]),
  );
  const kept = remembered("metrics", { all: false });
  const columns = () => [
    MODEL,
    ...(kept.all ? titles : first).map((title) => ({
      key: title,
      title,
      hint: hints.get(title),
      format: metricValue,
      cell: cellOf(title),
    })),
  ];
  const table = new DataTable({
    name: "metrics",
    rows: byModel,
    columns: columns(),
    searched: byModel.length > 12 ? ["model"] : [],
    footnote: cutNote("metrics"),
    tools: toggle("All metrics", kept.all, (all) => {
      kept.all = all;
      table.update({ columns: columns() });
    }),
  });
  return table.node;
}

const RATES = [
  ["precision", "Precision", "Share of the flagged rows that are positive"],
  ["tpr", "Recall", "Share of the positives that are flagged"],
  ["fpr", "FPR", "Share of the negatives that are flagged"],
].map(([key, title, hint]) => ({ key, title, hint, format: percent }));
const CURVE_COLUMNS = [
  MODEL,
  { key: "threshold", title: "From score", format: number, hint: "Rows from here up are flagged" },
  ...RATES,
];

// What each model does at a threshold that the reader types. `curves` has up to 1,000 of them, and
// `confusion` has those of the run itself.
function thresholdTable(view, shownClass) {
  const share = (part, rest) => (part + rest ? part / (part + rest) : null);
  const exact = view
    .rows("confusion")
    .filter((row) => row.threshold !== null)
    .map(({ tp, fp, fn, tn, ...row }) => {
      return { ...row, tp, fp, precision: share(tp, fp), tpr: share(tp, fn), fpr: share(fp, tn) };
    });
  const curves = [...exact, ...view.rows("curves")].filter((row) => row.class === shownClass);
  const kept = remembered("threshold", { value: view.settings.threshold?.[0] ?? 0.5 });
  const rowsAt = () =>
    [...groupBy(curves, (row) => row.model)].map(([model, own]) => {
      const above = own.filter((row) => row.threshold >= kept.value);
      const none = { model, threshold: null, tp: 0, fp: 0, precision: null, tpr: 0, fpr: 0 };
      const row = above.reduce((a, b) => (b.threshold < a.threshold ? b : a), above[0] ?? none);
      return { ...row, called: row.tp + row.fp };
    });
  const oninput = ({ target }) => {
    if (Number.isNaN(target.valueAsNumber)) return;
    kept.value = target.valueAsNumber;
    table.update({ rows: rowsAt() });
  };
  const field = html("input", {
    type: "number",
    step: "any",
    value: kept.value,
    oninput,
    "data-key": "threshold",
  });
  const table = new DataTable({
    name: "thresholds",
    title: "At a threshold",
    rows: rowsAt(),
    tools: html("label", {}, "Threshold", field),
    footnote: "The figures are exact for “From score”, the nearest stored threshold at or above yours.",
    columns: [
      MODEL,
      { key: "threshold", title: "From score", format: number, hint: "The stored threshold in use" },
      { key: "called", title: "Flagged", format: amount, hint: "The rows that score this or more" },
      ...RATES,
    ],
  });
  return table.node;
}

const SHARES = { ticks: [0, 0.25, 0.5, 0.75, 1], format: percentTick };
// A dashed line, from one [x, y] to another.
const guide = (name, ...ends) => ({ name, points: ends.map(([x, y]) => ({ x, y })) });

// Each takes the rows of its table, and a function that makes the models' lines of their rows.
const CURVES = [
  {
    name: "roc",
    table: "curves",
    heading: ["ROC curve", "Share of the positives that are caught. Higher is better."],
    needs: ["fpr", "tpr"],
    columns: CURVE_COLUMNS,
    plot: (rows, lines) => ({
      series: lines((own) =>
        [{ fpr: 0, tpr: 0, threshold: Infinity }, ...own].map((row) => ({
          x: row.fpr,
          y: row.tpr,
          tip: () => [
            own[0].model,
            `From a score of ${number(row.threshold)}`,
            `${percent(row.tpr)} of positives, ${percent(row.fpr)} of negatives`,
          ],
        })),
      ),
      x: { ...SHARES, title: "False positive rate" },
      y: SHARES,
      guide: guide("Chance", [0, 0], [1, 1]),
      dots: false,
    }),
  },
  {
    name: "precision-recall",
    table: "curves",
    heading: [
      "Precision and recall",
      "Share of the flagged rows that are positive. Higher is better.",
    ],
    needs: ["tpr", "precision"],
    columns: CURVE_COLUMNS,
    plot: (rows, lines) => {
      const { tp, fp, fn, tn } = rows[0];
      const rate = (tp + fn) / (tp + fp + fn + tn);
      return {
        // In steps, as PR-AUC is summed: a straight line between two points would flatter it.
        series: lines((own) =>
          own.flatMap((row, at) => {
            const tip = () => [
              row.model,
              `From a score of ${number(row.threshold)}`,
              `Precision ${percent(row.precision)} of ${counted(row.tp + row.fp, "row")}, recall ${percent(row.tpr)}`,
            ];
            return [own[at - 1]?.tpr ?? 0, row.tpr].map((x) => ({ x, y: row.precision, tip }));
          }),
        ),
        x: { ...SHARES, title: "Recall" },
        y: { format: percentTick, including: [0, rate] },
        guide: guide("Chance", [0, rate], [1, rate]),
        dots: false,
      };
    },
  },
  {
    name: "calibration",
    table: "calibration",
    heading: ["Calibration", "Observed rate. On the dashes is ideal; below them, a model predicts too much."],
    needs: ["mean_score", "rate"],
    columns: [
      MODEL,
      { key: "count", title: "Rows", format: amount, hint: "The weight of the bucket’s rows" },
      { key: "mean_score", title: "Predicted", format: percent, hint: "Their mean score" },
      { key: "rate", title: "Observed", format: percent, hint: "The share that is positive" },
      {
        key: "calibration",
        title: "Ratio (1 is ideal)",
        format: fixed(2),
        hint: "Predicted over observed",
      },
    ],
    plot: (rows, lines) => {
      const ticks = roundTicks(
        extent([0, ...rows.flatMap((row) => [row.mean_score, row.rate])]),
        4,
      );
      return {
        series: lines((own) =>
          own.map((row) => ({
            x: row.mean_score,
            y: row.rate,
            tip: () => [
              row.model,
              `Predicted ${percent(row.mean_score)}, observed ${percent(row.rate)}`,
              counted(row.count, "row"),
            ],
          })),
        ),
        x: { ticks, format: percentTick, title: "Predicted rate" },
        y: { ticks, format: percentTick },
        guide: guide("Perfect", [0, 0], [ticks.at(-1), ticks.at(-1)]),
      };
    },
  },
];

const baselineOf = (view) => view.ofAllRows("comparisons")[0]?.baseline;

function modelColour(view, models, model) {
  const baseline = baselineOf(view);
  return model === baseline
    ? INK
    : COLOURS[models.filter((one) => one !== baseline).indexOf(model)];
}

function curveCard(view, { name, table, heading, needs, columns, plot }, models, shownClass) {
  const rows = view
    .rows(table)
    .filter(
      (row) =>
        models.includes(row.model) &&
        row.class === shownClass &&
        needs.every((key) => row[key] !== null),
    );
  if (!rows.length) return null;
  const lines = (pointsOf) =>
    [...groupBy(rows, (row) => row.model)].map(([model, own]) => ({
      name: model,
      colour: modelColour(view, models, model),
      points: pointsOf(own),
    }));
  const of = view.run.task === "multiclass" ? ` for ${shownClass}` : "";
  const draw = (sheet) => {
    sheet.heading(heading[0] + of + view.within, heading[1]);
    linePlot(sheet, {
      ...plot(rows, lines),
      height: Math.min((sheet.right - sheet.left) * 0.72, 400),
    });
  };
  return card(figure({ name, draw, rows, columns, footnote: cutNote(table) }));
}

// Of more models than there are colours, a few at a time, always with the baseline.
function modelGroups(models, baseline) {
  const standing = models.filter((model) => model === baseline);
  const others = models.filter((model) => model !== baseline);
  const size = COLOURS.length - standing.length;
  return Array.from({ length: Math.max(Math.ceil(others.length / size), 1) }, (_, at) => [
    ...others.slice(at * size, (at + 1) * size),
    ...standing,
  ]);
}

function modelsSection(view) {
  const metrics = view.rows("metrics");
  if (!metrics.length) return null;
  const groups = modelGroups(distinct(metrics.map((row) => row.model)), baselineOf(view));
  const classes = distinct(view.rows("curves").map((row) => row.class));
  const state = remembered("models", { group: 0, shownClass: null });
  state.group = groups[state.group] ? state.group : 0;
  state.shownClass = classes.includes(state.shownClass) ? state.shownClass : classes[0];
  const [curves, thresholds] = [cards("three"), cards("")];
  const update = (changes) => {
    const { group, shownClass } = Object.assign(state, changes);
    fill(
      curves,
      CURVES.map((curve) => curveCard(view, curve, groups[group], shownClass)),
    );
    fill(thresholds, thresholdTable(view, shownClass));
  };
  update({});
  const tools =
    classes.length > 0 &&
    html(
      "div",
      { class: "tools" },
      choice(
        "Curves of",
        groups.map((group, at) => [at, group.join(", ")]),
        state.group,
        (group) => update({ group }),
      ),
      choice("Class", classes, state.shownClass, (shownClass) => update({ shownClass })),
    );
  return {
    title: "Models",
    intro: "Every model is judged on the same rows.",
    content: [
      cards("", metricsTable(view, metrics), tools),
      classes.length > 0 && [curves, thresholds],
    ],
  };
}
