-- The same bytes under several names, flagged ones first.
SELECT
  content_sha256,
  COUNT(*) AS uploads,
  COUNTIF(verdict IS NOT DISTINCT FROM 'flagged') AS flagged,
  MAX(score) AS highest_score,
  MIN(upload_date) AS first_date,
  MAX(upload_date) AS last_date,
  MIN(uri) AS example
FROM uploads
WHERE content_sha256 IS NOT NULL
GROUP BY content_sha256
HAVING COUNT(*) > 1
ORDER BY flagged DESC, COUNT(*) DESC, content_sha256;
