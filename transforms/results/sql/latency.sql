-- Seconds from an upload's arrival to its earliest stored row.
WITH ranked AS (
  SELECT upload_date, latency_seconds, CUME_DIST() OVER (PARTITION BY upload_date ORDER BY latency_seconds) AS share
  FROM uploads
  WHERE latency_seconds IS NOT NULL
)
SELECT
  upload_date,
  COUNT(*) AS uploads,
  MIN(IF(share >= 0.5, latency_seconds, NULL)) AS median_seconds,
  MIN(IF(share >= 0.95, latency_seconds, NULL)) AS p95_seconds,
  MAX(latency_seconds) AS max_seconds
FROM ranked
GROUP BY upload_date
ORDER BY upload_date;
