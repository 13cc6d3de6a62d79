"""The data warehouse baseline: loads every record into a DuckDB file, and computes skep's tables once in SQL.

usage: warehouse.py load DATABASE FILE...    load the files and recompute the tables
       warehouse.py who DATABASE NAME        look up a package
       warehouse.py rows DATABASE TABLE      print `current` or `history`, for comparison

It handles no findings, states, truncated runs or accounts, which is the warehouse's best case.
"""

import json
import sys

import duckdb

LOCATION_COLUMNS = "endpoint_id, profile, ecosystem, normalized_name, version, source_file"
FIELDS = [
    *("record_type", "record_id", "run_id", "profile", "schema_version", "scanner_version"),
    *("ecosystem", "normalized_name", "version", "source_file"),
]
RECORD_SCHEMA = json.dumps(
    {**dict.fromkeys(FIELDS, "VARCHAR"), "endpoint": {"device_id": "VARCHAR", "hostname": "VARCHAR"}}
)
SELECT_RECORDS_SQL = f"""
    SELECT now() AS ingest_ts, coalesce(r.endpoint.device_id, 'host:' || r.endpoint.hostname) AS endpoint_id,
           {", ".join("r." + field for field in FIELDS)}, payload
    FROM (SELECT json AS payload, json_transform(json, '{RECORD_SCHEMA}') AS r FROM read_ndjson_objects($files))"""
BUILD_TABLES_SQL = f"""
    CREATE OR REPLACE TABLE runs AS
    WITH summaries AS (
             SELECT DISTINCT endpoint_id, profile, run_id, payload FROM raw WHERE record_type = 'scan_summary'),
         landed AS (
             SELECT endpoint_id, run_id, count(DISTINCT record_id) AS record_count
             FROM raw WHERE record_type = 'package' GROUP BY ALL)
    SELECT endpoint_id, profile, run_id, (payload->>'end_time')::TIMESTAMP_NS AS end_time,
           row_number() OVER (PARTITION BY endpoint_id, profile ORDER BY (payload->>'end_time')::TIMESTAMP_NS)
               AS run_number,
           count(*) OVER (PARTITION BY endpoint_id, profile) AS run_count
    FROM summaries LEFT JOIN landed USING (endpoint_id, run_id)
    WHERE (payload->>'status') = 'complete' AND NOT (payload->>'timed_out')::BOOL
      AND (payload->>'package_records_suppressed') IS NULL
      AND coalesce(record_count, 0) = (payload->>'package_records_emitted')::INT;

    CREATE OR REPLACE TABLE "current" AS
    SELECT DISTINCT {LOCATION_COLUMNS}, record_id FROM raw JOIN runs USING (endpoint_id, profile, run_id)
    WHERE record_type = 'package' AND run_number = run_count AND profile <> 'deep';

    CREATE OR REPLACE TABLE history AS
    SELECT {LOCATION_COLUMNS}, min(end_time) AS first_seen, max(end_time) AS last_seen,
           max(run_number) = max(run_count) AS present
    FROM (SELECT {LOCATION_COLUMNS}, end_time, run_number, run_count,
                 run_number - dense_rank() OVER (PARTITION BY {LOCATION_COLUMNS} ORDER BY run_number) AS interval_id
          FROM raw JOIN runs USING (endpoint_id, profile, run_id) WHERE record_type = 'package')
    GROUP BY {LOCATION_COLUMNS}, interval_id;

    CHECKPOINT"""
WHO_SQL = """
    SELECT endpoint_id, ecosystem, version, min(first_seen), max(last_seen), bool_or(present)
    FROM history WHERE normalized_name = $name GROUP BY ALL"""
SELECT_ROWS_SQL = {
    "current": f'SELECT {LOCATION_COLUMNS}, record_id FROM "current"',
    "history": f"""SELECT {LOCATION_COLUMNS}, strftime(first_seen, '%Y-%m-%dT%H:%M:%S.%nZ'),
                          strftime(last_seen, '%Y-%m-%dT%H:%M:%S.%nZ') FROM history""",
}


def main(command: str, database: str, *arguments: str) -> None:
    connection = duckdb.connect(database, read_only=command != "load")
    connection.execute("SET preserve_insertion_order = false; SET enable_progress_bar = false")
    connection.execute("SET autoinstall_known_extensions = false")
    if command == "load":
        insert_clause = "INSERT INTO raw" if connection.execute("SHOW TABLES").fetchall() else "CREATE TABLE raw AS"
        connection.execute(f"{insert_clause} {SELECT_RECORDS_SQL}", {"files": list(arguments)})
        connection.execute(BUILD_TABLES_SQL)
        return
    cursor = (
        connection.execute(WHO_SQL, {"name": arguments[0]})
        if command == "who"
        else connection.execute(SELECT_ROWS_SQL[arguments[0]])
    )
    while rows := cursor.fetchmany(10_000):
        for row in rows:
            print(json.dumps(row, default=str))


if __name__ == "__main__":
    main(*sys.argv[1:])
