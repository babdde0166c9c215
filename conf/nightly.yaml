# logsieve nightly clicks/ --date yesterday --config conf/nightly.yaml
# Every flag may stand here, with underscores. Flags on the command line win.

date_column: dt           # the partition, or any column that holds the date
window: 7                 # the tables cover this many days
restate: 1                # clicks arrive late, so read the day before once more
out: sieve                # or hdfs://..., s3a://..., or table:db.prefix

# These shape the stored states. After changing one, read the window again: --date FIRST..LAST
label: click
unit: user                # gain must also hold on unseen users, and intervals are clustered by user
threshold: 0.1            # for precision and recall, and for the models' votes
# history: user           # add each user's past, by the log's evident time. It needs the next line
# label_delay: 30m        # a click is known this long after its impression

# These may change from night to night.
score: [model_old, model_new]   # metrics for each model, and the diversity of the two
fail_on: [volume, label_rate, missing_day, column_dropped, column_retyped]   # exit with 3
report: true              # OUT/report.html, with the trends
