# logsieve transform fit logs/ --config conf/transforms.yaml --out fitted
# logsieve transform apply logs/ --fitted fitted --out train
# logsieve transform apply later-logs/ --fitted fitted --out test

label: click              # only woe and target need one
missing:
  age: -1

transforms:
  - {op: impute, columns: [age], method: median, outliers: true}
  - {op: bin, columns: [age], edges: [18, 25, 35, 50, 65]}
  - {op: log1p, columns: ["past_*"]}
  # A step may use the columns of earlier ones.
  - {op: scale, columns: ["past_*_log1p"], method: robust}
  - {op: cross, columns: [past_clicks, past_views], operator: divide, name: past_rate}

  - {op: one_hot, columns: [device], top: 10}
  - {op: hierarchical, columns: [zip_code], lengths: [1, 3]}
  - {op: count, columns: [user, zip_code_hierarchical_2]}
  - {op: hash, columns: [user], buckets: 65536}
  - {op: cross, columns: [site, device]}
  - {op: target, columns: [site, site_device_cross], smoothing: 50}
  - {op: woe, columns: [site]}
