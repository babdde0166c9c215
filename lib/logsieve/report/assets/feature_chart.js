// One feature's picture: the label by bucket, over the rows that each bucket holds.

const LONGEST_LABEL = 136;

function drawFeature(sheet, view, feature, rows, series) {
  const { run } = view;
  const { buckets, values, areRanges, areCounts } = bucketsOf(rows, feature);
  const [format, tickFormat] = labelFormats(run);
  const hasBaseline = hasAny(rows, "baseline_mean");
  const classes = series.length < run.classes?.length ? "the heaviest classes" : "each class";
  const ofClasses = `Share of ${classes} in ${run.label}${view.within && `,${view.within}`}`;
  const what = run.task === "multiclass" ? ofClasses : labelTitle(run);
  const split = series.some((one) => one.isSegment) ? `, by ${view.settings.segment_by}` : "";
  const order = areRanges || areCounts || values < 2 ? "" : ". The commonest levels come first.";
  sheet.heading(feature.feature, `${what}${split}, with 95% intervals${order}`);
  const baselineColour = (one) => (series.length > 1 ? one.colour : COLOURS[1]);
  sheet.legend(
    [
      ...series.map((one) => ({ ...one, mark: "dot" })),
      hasBaseline && {
        name: "Baseline’s prediction",
        colour: baselineColour(series[0]),
        mark: "diamond",
      },
      run.label_mean !== null && {
        name: `Overall, ${format(run.label_mean)}`,
        colour: SOFT,
        mark: "dashed",
      },
    ].filter(Boolean),
  );

  const { range, slight } = rateRange(series, run.label_mean);
  const ticks = roundTicks(range, 5);
  const volumes = volumesOf(buckets, series, view);
  const volumeTicks = roundTicks(
    [0, extent(volumes.map((parts) => sum(parts.map((p) => p.count))))[1]],
    1.6,
  );
  const left =
    sheet.left + Math.max(widest([...ticks.map(tickFormat), ...volumeTicks.map(compact)]), 26) + 8;
  const band = (sheet.right - left) / buckets.length;
  const place = new Map(buckets.map((bucket, at) => [bucket.bucket_index, at]));
  const centre = (at) => left + (at + 0.5) * band;
  const top = sheet.y;
  const y = yAxis(sheet, left, 210, ticks, tickFormat);
  const level = (value) => y(Math.min(Math.max(value, ticks[0]), ticks.at(-1)));
  if (run.label_mean !== null) {
    sheet.path(
      [
        [left, y(run.label_mean)],
        [sheet.right, y(run.label_mean)],
      ],
      SOFT,
      { "stroke-dasharray": "3 3" },
    );
  }
  const apart = Math.min(9, (band * 0.7) / series.length);
  for (const [index, one] of series.entries()) {
    const x = (row) =>
      centre(place.get(row.bucket_index)) + (index - (series.length - 1) / 2) * apart;
    // Levels have no order to follow, but a few lines are far easier to compare than loose dots.
    const joined = areRanges || (split && values <= 8);
    const line = one.rows.filter(
      (row) => joined && row.bucket_kind === "value" && !slight.has(row),
    );
    const radius = Math.max(Math.min(3.5, band / 2.6), 1);
    drawRates(sheet, one, { x, y, level, line, slight, radius, baseline: baselineColour(one) });
  }

  sheet.text(left, sheet.y + 22, view.isWeighted ? "Rows, weighted" : "Rows");
  sheet.y += 25;
  drawVolumes(sheet, volumes, yAxis(sheet, left, 52, volumeTicks, compact), centre, band);
  if (values && values < buckets.length) {
    sheet.path(
      [
        [left + values * band, top + 8],
        [left + values * band, sheet.y],
      ],
      GREY,
    );
  }
  for (const [at, bucket] of buckets.entries()) {
    const tip = [bucket.text, ...series.flatMap((one) => bucketLines(one, bucket, format))];
    sheet.box(left + at * band, top, band, sheet.y - top, "none", {
      "pointer-events": "all",
      class: "bucket",
      tip,
    });
  }
  bucketLabels(sheet, buckets, centre, band);
}

function drawRates(sheet, { rows, colour }, { x, y, level, line, slight, radius, baseline }) {
  const through = line.map((row) => [x(row), level(row.label_mean)]).sort((a, b) => a[0] - b[0]);
  if (line.length > 1) sheet.path(through, colour, { "stroke-width": 1.5, opacity: 0.55 });
  for (const row of rows) {
    const [at, mean] = [x(row), level(row.label_mean)];
    const style = { opacity: slight.has(row) && 0.45 };
    if (row.ci_low !== null) {
      const ends = [
        [at, level(row.ci_low)],
        [at, level(row.ci_high)],
      ];
      sheet.path(ends, colour, {
        "stroke-width": 1.4,
        opacity: slight.has(row) ? 0.25 : 0.7,
        class: "interval",
      });
    }
    const beyond = Math.sign(Math.round(y(row.label_mean) - mean));
    if (beyond) {
      const arrow = [
        [at - 4, mean - 6 * beyond],
        [at, mean],
        [at + 4, mean - 6 * beyond],
      ];
      sheet.path(arrow, colour, { ...style, "stroke-width": 1.8 });
    } else sheet.dot(at, mean, colour, radius, { ...style, class: "rate" });
    if (row.baseline_mean !== null && !slight.has(row)) {
      sheet.mark("diamond", at, level(row.baseline_mean), baseline);
    }
  }
}

function drawVolumes(sheet, volumes, y, centre, band) {
  const width = Math.min(band * 0.74, 56);
  for (const [at, parts] of volumes.entries()) {
    let stacked = 0;
    for (const { count, colour } of parts.filter((part) => part.count > 0)) {
      const height = Math.max(y(0) - y(count), stacked ? 0 : 1);
      sheet.box(centre(at) - width / 2, y(stacked) - height, width, height, colour, {
        opacity: 0.6,
        class: "volume",
      });
      stacked += count;
    }
  }
}

function bucketLines({ name, rows }, bucket, format) {
  const row = rows.find((one) => one.bucket_index === bucket.bucket_index);
  if (!row) return [];
  const interval = row.ci_low === null ? "" : ` (${intervalOf(format)(row)})`;
  const baseline = row.baseline_mean === null ? "" : `; baseline ${format(row.baseline_mean)}`;
  return [
    `${name}: ${format(row.label_mean)}${interval} of ${counted(row.count, "row")}${baseline}`,
  ];
}

function bucketLabels(sheet, buckets, centre, band) {
  const isLevel = widest(buckets.map((bucket) => bucket.text)) <= band - 6;
  const isLong = !isLevel && widest(buckets.map((bucket) => bucket.text)) > LONGEST_LABEL;
  const texts = buckets.map(({ text, short }) =>
    fitted((isLong && short) || text, isLevel ? band : LONGEST_LABEL),
  );
  const overhang = texts.some((text, at) => textWidth(text) * 0.71 + 5 > centre(at) - sheet.left);
  const angle = isLevel ? 0 : band < 15 || overhang ? 90 : 45;
  const every = Math.ceil(10 / band);
  const font = { fill: INK, "font-size": band < 12 ? 10 : 11 };
  // Counted from the end, so that the missing bucket always has its label.
  const shown = texts.map((text, at) => ((texts.length - 1 - at) % every ? "" : text));
  bandLabels(sheet, shown, centre, angle, font);
}
