-- The newest row of each upload. Run the other queries with deepsift as the default dataset.
CREATE OR REPLACE VIEW deepsift.uploads AS
SELECT
  *,
  DATE(COALESCE(uploaded_at, scanned_at)) AS upload_date,
  TIMESTAMP_DIFF(MIN(scanned_at) OVER (PARTITION BY uri, source_version), uploaded_at, MILLISECOND) / 1000 AS latency_seconds
FROM deepsift.results
QUALIFY ROW_NUMBER() OVER (PARTITION BY uri, source_version ORDER BY scanned_at DESC) = 1;
