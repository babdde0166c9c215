// How alike the top features are, from the row sample.

const MOST_IN_A_MAP = 30;
const WITHOUT_SIGNAL = ["noise", "already in the model", "sparse", "constant"];
const strength = (pair) =>
  (pair.su ?? pair.pearson) === null ? null : Math.max(pair.su, Math.abs(pair.pearson));
const LIKENESS = {
  either: { title: "The higher of |r| and SU", of: strength },
  pearson: { title: "Pearson r", of: (pair) => pair.pearson },
  su: { title: "Symmetric uncertainty (SU)", of: (pair) => pair.su },
};

function redundancySection(view) {
  const pairs = view.ofAllSegments("feature_pairs");
  const features = new Map(view.ofAllRows("features").map((row) => [row.feature, row]));
  const paired = new Set(pairs.flatMap((pair) => [pair.feature_a, pair.feature_b]));
  const top = [...features.keys()].filter((name) => paired.has(name)).slice(0, view.settings.pairs);
  if (!pairs.length) return null;
  // An id shares much information with anything, and would only darken the map.
  // Over a baseline, a feature that the model knows still counts if it gains enough alone.
  const hasSignal = (row) =>
    !WITHOUT_SIGNAL.includes(row.verdict) ||
    (row.gain_over_baseline !== null && row.gain >= view.settings.weak_gain);
  const useful = top.filter((name) => hasSignal(features.get(name)));
  const pairOf = pairFinder(pairs, "feature_a", "feature_b");
  const repeats = (a, b) =>
    features.get(b)?.redundant_with === a || features.get(a)?.redundant_with === b;
  const namesOf = (everything) => (everything ? top : useful);

  const state = remembered("redundancy", { measure: "either", everything: false });
  state.everything ||= useful.length < 2;
  const listed = () => {
    const names = new Set(namesOf(state.everything));
    return pairs
      .filter(
        (p) => p.interaction_gain !== null || (names.has(p.feature_a) && names.has(p.feature_b)),
      )
      .sort((a, b) => b.interaction_gain - a.interaction_gain || strength(b) - strength(a));
  };
  const hasCrosses = hasAny(pairs, "interaction_gain");
  const table = new DataTable({
    name: "feature_pairs",
    title: hasCrosses ? "Pairs worth crossing, then the most alike" : "The most alike pairs",
    rows: listed(),
    pageSize: useful.length > 12 ? 14 : 7,
    searched: ["feature_a", "feature_b"],
    footnote: cutNote("feature_pairs"),
    columns: [
      { key: "feature_a", title: "Stronger", hint: "The one that gains more" },
      { key: "feature_b", title: "Weaker", hint: "The one that gains less" },
      { key: "pearson", title: "r", format: fixed(2), hint: LIKENESS.pearson.title },
      { key: "su", title: "SU", format: fixed(2), hint: LIKENESS.su.title },
      hasCrosses && {
        key: "interaction_gain",
        title: "Cross gain",
        format: percent,
        hint: "Beyond both alone",
      },
    ],
  });

  const map =
    top.length > 1 &&
    liveCard(state, ({ measure, everything }, update) => {
      const names = namesOf(everything).slice(0, MOST_IN_A_MAP);
      const cellOf = (a, b) => {
        const pair = pairOf(a, b);
        const tip = pair && [
          `r ${fixed(2)(pair.pearson)}, SU ${fixed(2)(pair.su)}`,
          repeats(a, b) && "Judged redundant",
        ];
        return pair && { value: LIKENESS[measure].of(pair), tip, outlined: repeats(a, b) };
      };
      const draw = (sheet) => {
        sheet.heading(
          "How alike the top features are",
          `${LIKENESS[measure].title}; a red outline marks a redundant pair`,
        );
        heatMap(sheet, {
          names,
          cellOf,
          format: fixed(2),
          most: 1,
          hasNegative: measure === "pearson",
        });
      };
      const measures = [
        ["either", "|r| or SU"],
        ["pearson", "r"],
        ["su", "SU"],
      ];
      const include = (on) => {
        update({ everything: on });
        table.update({ rows: listed() });
      };
      return figure({
        name: "redundancy",
        draw,
        rows: pairs.filter(
          (pair) => names.includes(pair.feature_a) && names.includes(pair.feature_b),
        ),
        columns: table.columns,
        footnote: `From ${pairs[0].exact ? "all" : "a sample of"} ${counted(view.run.sample_rows, "row")}${view.run.dates ? " of the newest day" : ""}.`,
        tools: [
          choice("Measure", measures, measure, (chosen) => update({ measure: chosen })),
          useful.length > 1 &&
            useful.length < top.length &&
            toggle("With noise", everything, include),
        ],
      });
    });
  return {
    title: "Redundancy",
    intro:
      "Two features near 1 say the same thing, so the weaker adds little." +
      (view.within && " This is over all rows."),
    content: cards(map ? "two" : "", map, table.node),
  };
}
