-- The current row of each upload. First: SET VARIABLE results = 'path/to/results';
CREATE OR REPLACE VIEW uploads AS
WITH stored AS (
  FROM read_parquet(getvariable('results') || '/scan_date=*/*.parquet', hive_partitioning = true, union_by_name = true)
  UNION ALL BY NAME
  -- No rows, but the columns that a folder of schema 1 lacks.
  SELECT
    NULL::VARCHAR AS media_type,
    NULL::STRUCT(branch VARCHAR, score DOUBLE, judged_seconds DOUBLE)[] AS scores,
    NULL::DOUBLE AS generated_score,
    NULL::VARCHAR[] AS reasons,
    NULL::STRUCT(name VARCHAR, value VARCHAR)[] AS facts,
    NULL::VARCHAR AS content_sha256,
    NULL::VARCHAR AS scope
  WHERE false
),
timed AS (
  SELECT
    *,
    epoch(min(scanned_at) OVER same_version - uploaded_at) AS latency_seconds,
    max(coalesce(if(starts_with(uri, 'gs://'), uploaded_at, NULL), scanned_at)) OVER same_version AS seen_at
  FROM stored
  WINDOW same_version AS (PARTITION BY uri, source_version)
)
SELECT
  * EXCLUDE (seen_at, latency_seconds) REPLACE (
    if(schema_version > 1, media_type, CASE
      WHEN video_codec IS NOT NULL THEN 'video'
      WHEN audio_codec IS NOT NULL THEN 'audio'
    END) AS media_type,
    if(schema_version > 1, scores, [
      entry FOR entry IN [
        {branch: 'face', score: face_score, judged_seconds: NULL::DOUBLE},
        {branch: 'speech', score: speech_score, judged_seconds: NULL::DOUBLE},
        {branch: 'lip', score: lip_score, judged_seconds: NULL::DOUBLE}
      ] IF entry.score IS NOT NULL
    ]) AS scores,
    coalesce(reasons, []) AS reasons,
    coalesce(facts, []) AS facts
  ),
  CAST(timezone('UTC', coalesce(uploaded_at, scanned_at)) AS DATE) AS upload_date,
  latency_seconds
FROM timed
QUALIFY row_number() OVER (
  PARTITION BY uri
  ORDER BY source_version = 'missing', seen_at DESC, source_version DESC, scope IS NULL DESC, scanned_at DESC, scan_id DESC
) = 1;

CREATE OR REPLACE VIEW branch_scores AS
SELECT uri, upload_date, status, model_version, policy_version, unnest(scores, recursive := true) FROM uploads;

CREATE OR REPLACE VIEW flag_reasons AS
SELECT uri, upload_date, unnest(reasons) AS reason, generate_subscripts(reasons, 1) AS place FROM uploads;
