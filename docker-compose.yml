# A small cluster, and a job that screens ./data/$INPUT on it. See docs/how-to/run-on-a-cluster.md.
#   INPUT=clicks.parquet LABEL=click docker compose run job
x-spark: &spark
  build:
    context: .
    dockerfile: conf/Dockerfile
  volumes:
    - ./data:/data:ro
    - out:/out

services:
  master:
    <<: *spark
    command: [/opt/spark/bin/spark-class, org.apache.spark.deploy.master.Master, --host, master]
    ports:
      - 127.0.0.1:7077:7077
      - 127.0.0.1:8080:8080
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/master/7077"]
      interval: 3s
      retries: 40

  worker:
    <<: *spark
    command:
      - /opt/spark/bin/spark-class
      - org.apache.spark.deploy.worker.Worker
      - --cores
      - "2"
      - --memory
      - 2g
      - --work-dir
      - /tmp/work
      - spark://master:7077
    deploy:
      replicas: 2
    depends_on:
      master:
        condition: service_healthy

  job:
    <<: *spark
    profiles: [job]
    command:
      - /opt/spark/bin/spark-submit
      - --master
      - spark://master:7077
      - /opt/logsieve/jobs/screen_features.py
      - /data/${INPUT:-clicks.parquet}
      - --label
      - ${LABEL:-click}
      - --out
      - /out/screened
      - --overwrite
      - --report
    depends_on: [worker]

volumes:
  out:
