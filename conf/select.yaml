# logsieve select logs/ --config conf/select.yaml --out out
# Every flag may stand here, with underscores. Flags on the command line win.

label: click
exclude: [request_id]
unit: user                  # judge each feature on users that the model has not seen
in_use: [site, position]    # the model has these already

method: [gain, mrmr, forward]
top: 15

model: gbdt                 # these three act on `forward`
model_option:
  max_leaf_nodes: 16
metric: auc
