"""An Airflow 3 DAG that runs `nightly` for each day, in order."""

from datetime import datetime, timedelta, timezone

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from airflow.timetables.interval import CronDataIntervalTimetable

ALERT_STATUS = 3


def day_of(dag_run):
    """Return the run's logical date, but never a day that had not ended when the run was due.

    A run that is triggered by hand has the present moment as its logical date, or has none.
    """
    last_whole = dag_run.run_after - timedelta(days=1)
    return min(dag_run.logical_date or last_whole, last_whole).astimezone(timezone.utc).date()


class LogsieveOperator(BashOperator):
    """Fails at once on an alert. The night is complete, and a retry would find the same alert."""

    def __init__(self, **options):
        # A skip is the only way in which BashOperator tells one exit status from the others.
        super().__init__(skip_on_exit_code=ALERT_STATUS, **options)

    def execute(self, context):
        try:
            return super().execute(context)
        except AirflowSkipException:
            raise AirflowFailException("The night raised an alert that fail_on names.") from None


with DAG(
    "logsieve_nightly",
    # With a data interval, the logical date is the day before the one on which the run starts.
    schedule=CronDataIntervalTimetable("30 3 * * *", timezone="UTC"),
    start_date=datetime(2025, 1, 1, tzinfo=timezone.utc),
    catchup=False,
    # A window holds only the days that are stored when it is merged.
    max_active_runs=1,
    user_defined_macros={"day_of": day_of},
) as dag:
    LogsieveOperator(
        task_id="nightly",
        cwd="/opt/logsieve",
        bash_command=(
            "conf/submit --master yarn jobs/nightly.py hdfs:///logs/clicks "
            "--date {{ day_of(dag_run) }} --config conf/nightly.yaml --out hdfs:///sieve"
        ),
        env={"PYSPARK_DRIVER_PYTHON": "/opt/logsieve/.venv/bin/python"},
        append_env=True,
        # A rerun replaces its day, so retrying is safe. It also waits out a log that is late.
        retries=2,
        retry_delay=timedelta(minutes=30),
    )
