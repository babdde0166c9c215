# logsieve screen logs/ --config conf/screen.yaml --out out
# Every flag may stand here, with underscores. Flags on the command line win.

label: click
negative_rate: 0.1        # the log kept one in ten of the rows without a click

exclude: [request_id, "debug_*"]
categorical: [zip_code]   # only as a category; other integers are tried both ways
cap:
  past_clicks: 10         # buckets 0, 1, ..., 10 or more
missing:
  age: -1
  country: [unknown, "?"]

weak_gain: 0.001          # below 0.1% of the log loss, a real signal is only `weak`
