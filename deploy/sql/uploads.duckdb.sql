-- The newest row of each upload. First: SET VARIABLE results = 'path/to/results';
CREATE OR REPLACE VIEW uploads AS
SELECT
  *,
  CAST(timezone('UTC', coalesce(uploaded_at, scanned_at)) AS DATE) AS upload_date,
  epoch(min(scanned_at) OVER (PARTITION BY uri, source_version) - uploaded_at) AS latency_seconds
FROM read_parquet(getvariable('results') || '/scan_date=*/*.parquet', hive_partitioning = true)
QUALIFY row_number() OVER (PARTITION BY uri, source_version ORDER BY scanned_at DESC) = 1;
