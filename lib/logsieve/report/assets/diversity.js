// How differently the models of an ensemble behave.

// Those with `votes` come on two bases: what the models predict, and whether they are right.
const PAIR_MEASURES = [
  {
    key: "blend_gain",
    title: "Blend gain",
    format: percent,
    meaning: "Share of the better model’s error that blending the pair removes",
  },
  {
    key: "disagreement",
    title: "Disagreement",
    format: percent,
    votes: true,
    meaning: "Share of rows on which the two differ",
  },
  {
    key: "score_correlation",
    title: "Score r",
    format: fixed(3),
    meaning: "Correlation of the scores; lower is more diverse",
  },
  {
    key: "residual_correlation",
    title: "Residual r",
    format: fixed(3),
    meaning: "Correlation of the errors; lower is more diverse",
  },
  {
    key: "q",
    title: "Q",
    format: fixed(3),
    votes: true,
    meaning: "Yule’s Q; lower is more diverse",
  },
  {
    key: "kappa",
    title: "Kappa",
    format: fixed(3),
    votes: true,
    meaning: "Agreement beyond chance; lower is more diverse",
  },
  {
    key: "correlation",
    title: "Vote r",
    format: fixed(3),
    votes: true,
    meaning: "Correlation of the votes; lower is more diverse",
  },
  {
    key: "double_fault",
    title: "Both wrong",
    format: percent,
    meaning: "Share of rows that both get wrong",
  },
];

function diversityMatrix(view, pairs, names, { measure, basis }, update) {
  const measures = PAIR_MEASURES.filter(({ key }) => hasAny(pairs, key));
  const bases = distinct(
    pairs.filter((pair) => pair[measure.key] !== null).map((pair) => pair.basis),
  );
  const used = bases.includes(basis) ? basis : bases[0];
  const rows = pairs.filter((pair) => pair.basis === used);
  const pairOf = pairFinder(rows, "model_a", "model_b");
  const [least, most] = extent(rows.map((pair) => pair[measure.key]));
  const cellOf = (a, b) => {
    const pair = pairOf(a, b);
    const tip = pair && measures.map(({ key, title, format }) => `${title}: ${format(pair[key])}`);
    return pair && { value: pair[measure.key], tip };
  };
  const draw = (sheet) => {
    sheet.heading(
      `${measure.title}${measure.votes ? ` on ${used}` : ""}${view.within}`,
      measure.meaning,
    );
    heatMap(sheet, {
      names: names.slice(0, MOST_IN_A_MAP),
      cellOf,
      format: measure.format,
      most: measure.format === percent ? Math.max(most, 0.001) : 1,
      hasNegative: least < 0,
    });
  };
  return figure({
    name: "diversity",
    draw,
    rows,
    footnote:
      names.length > MOST_IN_A_MAP && `The first ${MOST_IN_A_MAP} of ${names.length} models.`,
    tools: [
      choice(
        "Measure",
        measures.map((one) => [one, one.title]),
        measure,
        (one) => update({ measure: one }),
      ),
      measure.votes &&
        choice(
          "On",
          bases.map((one) => [one, one]),
          used,
          (one) => update({ basis: one }),
        ),
    ],
  });
}

function diversitySection(view) {
  const pairs = view.rows("diversity_pairs");
  const measure = PAIR_MEASURES.find(({ key }) => hasAny(pairs, key));
  if (!measure) return null;
  const names = distinct(pairs.flatMap((pair) => [pair.model_a, pair.model_b]));
  const matrix = liveCard({ measure, basis: "prediction" }, (...state) =>
    diversityMatrix(view, pairs, names, ...state),
  );
  const ensemble = new DataTable({
    name: "diversity",
    title: "The whole ensemble",
    rows: view.rows("diversity").filter((row) => row.value !== null),
    pageSize: 7,
    columns: [
      { key: "measure", title: "Measure", cell: (row) => titled(row.measure) },
      { key: "basis", title: "On" },
      { key: "value", title: "Value", format: fixed(4) },
    ],
  });
  const byPrediction = pairs.filter((pair) => pair.basis === "prediction");
  const columns = PAIR_MEASURES.filter(({ key }) => hasAny(byPrediction, key)).map((one) => ({
    ...one,
    hint: one.meaning,
  }));
  if (hasAny(pairs, "blend_weight"))
    columns.splice(1, 0, { key: "blend_weight", title: "Share of A", format: percent });
  const table = new DataTable({
    name: "diversity_pairs",
    title: "Pairs, on their predictions",
    rows: byPrediction.sort(
      (a, b) => b.blend_gain - a.blend_gain || b.disagreement - a.disagreement,
    ),
    pageSize: 10,
    searched: byPrediction.length > 10 ? ["model_a", "model_b"] : [],
    footnote: cutNote("diversity_pairs"),
    columns: [
      { key: "model_a", title: "Model A" },
      { key: "model_b", title: "Model B" },
      ...columns,
    ],
  });
  return {
    title: "Diversity",
    intro: "Models gain from being combined only where they err differently.",
    content: [cards("two", matrix, ensemble.node), cards("", table.node)],
  };
}
