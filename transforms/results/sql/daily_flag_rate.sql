-- The rate counts only settled uploads: the flagged, and those judged in full and not flagged.
SELECT
  upload_date,
  COUNT(*) AS uploads,
  COUNTIF(verdict IS NOT DISTINCT FROM 'flagged') AS flagged,
  COUNTIF(verdict IS NOT DISTINCT FROM 'not_flagged' AND status = 'ok') AS not_flagged,
  COUNTIF(verdict IS NOT DISTINCT FROM 'inconclusive' AND status = 'ok') AS inconclusive,
  COUNTIF(status = 'partial' AND verdict != 'flagged') AS partly_checked,
  COUNTIF(status = 'failed') AS failed,
  COUNTIF(verdict IS NOT DISTINCT FROM 'flagged') / NULLIF(COUNTIF(verdict IS NOT DISTINCT FROM 'flagged' OR (verdict = 'not_flagged' AND status = 'ok')), 0) AS flag_rate
FROM uploads
GROUP BY upload_date
ORDER BY upload_date;
