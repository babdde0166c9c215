"""An Airflow 3 DAG that runs `nightly` for each day, in order."""

from datetime import datetime, timedelta, timezone

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable

with DAG(
    "logsieve_nightly",
    # With a data interval, `ds` is the day before the one on which the run starts.
    schedule=CronDataIntervalTimetable("30 3 * * *", timezone="UTC"),
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    # A window holds only the days that are stored when it is merged.
    max_active_runs=1,
):
    BashOperator(
        task_id="nightly",
        cwd="/opt/logsieve",
        bash_command=(
            "spark-submit --properties-file conf/spark-defaults.conf jobs/nightly.py "
            "hdfs:///logs/clicks --date {{ ds }} --config conf/nightly.yaml --out hdfs:///sieve"
        ),
        env={"PYSPARK_DRIVER_PYTHON": "/opt/logsieve/.venv/bin/python"},
        append_env=True,
        # A rerun replaces its day, so retrying is safe. It also waits out a log that is late.
        retries=2,
        retry_delay=timedelta(minutes=30),
    )
