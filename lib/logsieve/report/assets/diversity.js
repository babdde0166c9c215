// How differently the models of an ensemble behave.

const PAIR_MEASURES = NAMES.pairMeasures.map((key) => {
  const { better, meaning, is_share: isShare } = NAMES.declared[key];
  return {
    key,
    title: titled(key),
    format: isShare ? percent : fixed(3),
    hint: better < 0 ? `${meaning}; lower is more diverse` : meaning,
    // A measure with no direction, such as a blend's weight, depends on which model is first.
    symmetric: better !== 0,
  };
});

const MODEL_PAIR = [
  { key: "model_a", title: "Model A", hint: HINTS.model },
  { key: "model_b", title: "Model B", hint: HINTS.model },
];

function diversityMatrix(view, pairs, names, { key, basis }, update) {
  const measures = PAIR_MEASURES.filter(({ key, symmetric }) => symmetric && hasAny(pairs, key));
  const measure = measures.find((one) => one.key === key) ?? measures[0];
  const bases = distinct(
    pairs.filter((pair) => pair[measure.key] !== null).map((pair) => pair.basis),
  );
  const used = bases.includes(basis) ? basis : bases[0];
  const rows = pairs.filter((pair) => pair.basis === used);
  // Measures of votes differ by basis: what the models predict, or whether they are right.
  const byBasis = NAMES.byBasis.includes(measure.key);
  const pairOf = pairFinder(rows, "model_a", "model_b");
  const [least, most] = extent(rows.map((pair) => pair[measure.key]));
  const cellOf = (a, b) => {
    const pair = pairOf(a, b);
    const tip = pair && measures.map(({ key, title, format }) => `${title}: ${format(pair[key])}`);
    return pair && { value: pair[measure.key], tip };
  };
  const draw = (sheet) => {
    sheet.heading(`${measure.title}${byBasis ? ` on ${used}` : ""}${view.within}`, measure.hint);
    heatMap(sheet, {
      names: names.slice(0, MOST_IN_A_MAP),
      cellOf,
      format: measure.format,
      most: measure.format === percent ? Math.max(most, 0.001) : 1,
      // A blend that loses must not catch the eye.
      hasNegative: least < 0 && measure.format !== percent,
    });
  };
  return figure({
    name: "diversity",
    draw,
    rows,
    columns: [...MODEL_PAIR, measure],
    footnote:
      names.length > MOST_IN_A_MAP && `The first ${MOST_IN_A_MAP} of ${names.length} models.`,
    tools: [
      choice(
        "Measure",
        measures.map((one) => [one, one.title]),
        measure,
        (one) => update({ key: one.key }),
      ),
      byBasis && choice("On", bases, used, (one) => update({ basis: one })),
    ],
  });
}

function blendTable(view) {
  const rows = view.ofAllRows("blend");
  if (!rows.length) return null;
  const table = new DataTable({
    name: "blend",
    title: `The advised blend${view.within && ", over all rows"}`,
    rows,
    columns: [
      { key: "model", title: "Model" },
      { key: "weight", title: "Weight", format: percent, hint: "Its share of the blend" },
      { key: "loss", title: "Own loss", format: metricValue, hint: "Its loss by itself" },
    ],
  });
  return cards("", table.node);
}

function diversitySection(view) {
  const pairs = view.rows("diversity_pairs");
  if (!PAIR_MEASURES.some(({ key }) => hasAny(pairs, key))) return null;
  const names = distinct(pairs.flatMap((pair) => [pair.model_a, pair.model_b]));
  const matrix = liveCard(remembered("diversity", { basis: "prediction" }), (...state) =>
    diversityMatrix(view, pairs, names, ...state),
  );
  const ensemble = new DataTable({
    name: "diversity",
    title: "The whole ensemble",
    rows: view.rows("diversity").filter((row) => row.value !== null),
    pageSize: 7,
    columns: [
      {
        key: "measure",
        title: "Measure",
        hint: "Of all models, or the mean of their pairs",
        cell: (row) => titled(row.measure),
      },
      { key: "basis", title: "On", hint: "What they predict, or whether they are right" },
      { key: "value", title: "Value", format: fixed(4), hint: "The measure’s value" },
    ],
  });
  const byPrediction = pairs.filter((pair) => pair.basis === "prediction");
  const columns = PAIR_MEASURES.filter(({ key }) => hasAny(byPrediction, key));
  const table = new DataTable({
    name: "diversity_pairs",
    title: "Pairs, on their predictions",
    rows: byPrediction.sort(
      (a, b) =>
        b.blend_over_best - a.blend_over_best ||
        b.blend_gain - a.blend_gain ||
        b.disagreement - a.disagreement,
    ),
    pageSize: 10,
    searched: byPrediction.length > 10 ? ["model_a", "model_b"] : [],
    footnote: cutNote("diversity_pairs"),
    columns: [
      ...MODEL_PAIR,
      ...columns,
    ],
  });
  return {
    title: "Diversity",
    intro: "Models gain from being combined only where they err differently.",
    content: [blendTable(view), cards("two", matrix, ensemble.node), cards("", table.node)],
  };
}
