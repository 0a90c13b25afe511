-- The current row of each upload. Run the other queries with deepsift as the default dataset.
CREATE OR REPLACE VIEW deepsift.uploads AS
WITH timed AS (
  SELECT
    *,
    TIMESTAMP_DIFF(MIN(scanned_at) OVER same_version, uploaded_at, MILLISECOND) / 1000 AS latency_seconds,
    MAX(COALESCE(IF(STARTS_WITH(uri, 'gs://'), uploaded_at, NULL), scanned_at)) OVER same_version AS seen_at,
    verdict IS NOT DISTINCT FROM 'flagged' AND scanned_at = MAX(scanned_at) OVER (PARTITION BY scan_id) AS flag_stands
  FROM deepsift.results
  WINDOW same_version AS (PARTITION BY uri, source_version)
)
SELECT
  * EXCEPT (fingerprint, seen_at, flag_stands, latency_seconds) REPLACE (
    IF(schema_version > 1, media_type, CASE
      WHEN video_codec IS NOT NULL THEN 'video'
      WHEN audio_codec IS NOT NULL THEN 'audio'
    END) AS media_type,
    IF(schema_version > 1, scores, ARRAY(
      SELECT entry
      FROM UNNEST([
        STRUCT('face' AS branch, face_score AS score, CAST(NULL AS FLOAT64) AS judged_seconds),
        STRUCT('speech' AS branch, speech_score AS score, CAST(NULL AS FLOAT64) AS judged_seconds),
        STRUCT('lip' AS branch, lip_score AS score, CAST(NULL AS FLOAT64) AS judged_seconds)
      ]) AS entry
      WHERE entry.score IS NOT NULL
    )) AS scores
  ),
  DATE(COALESCE(uploaded_at, scanned_at)) AS upload_date,
  latency_seconds
FROM timed
QUALIFY ROW_NUMBER() OVER (
  PARTITION BY uri
  ORDER BY source_version = 'missing', seen_at DESC, source_version DESC,
    (scope IS NULL OR flag_stands) DESC, scanned_at DESC, scan_id DESC
) = 1;

CREATE OR REPLACE VIEW deepsift.branch_scores AS
SELECT uri, upload_date, status, model_version, policy_version, entry.branch, entry.score, entry.judged_seconds
FROM deepsift.uploads, UNNEST(scores) AS entry;

CREATE OR REPLACE VIEW deepsift.flag_reasons AS
SELECT uri, upload_date, reason, place_from_zero + 1 AS place
FROM deepsift.uploads, UNNEST(reasons) AS reason WITH OFFSET AS place_from_zero;
