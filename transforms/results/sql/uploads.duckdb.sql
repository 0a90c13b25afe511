-- The current row of each upload. First: SET VARIABLE results = 'path/to/results';

-- With these columns named, files of any schema read alike. union_by_name would hold every file's footer in memory.
CREATE OR REPLACE TEMPORARY TABLE result_columns (
  scan_id VARCHAR,
  uri VARCHAR,
  source_version VARCHAR,
  uploaded_at TIMESTAMP WITH TIME ZONE,
  size_bytes BIGINT,
  attributes STRUCT("key" VARCHAR, "value" VARCHAR)[],
  status VARCHAR,
  error_code VARCHAR,
  error_message VARCHAR,
  verdict VARCHAR,
  score DOUBLE,
  face_score DOUBLE,
  speech_score DOUBLE,
  lip_score DOUBLE,
  abstentions STRUCT(branch VARCHAR, reason VARCHAR, signal VARCHAR)[],
  signals STRUCT("name" VARCHAR, score DOUBLE)[],
  faces STRUCT(start_seconds DOUBLE, end_seconds DOUBLE, box STRUCT(x BIGINT, y BIGINT, width BIGINT, height BIGINT), score DOUBLE)[],
  segments STRUCT(branch VARCHAR, start_seconds DOUBLE, end_seconds DOUBLE, score DOUBLE, signal VARCHAR)[],
  spans STRUCT(branch VARCHAR, track BIGINT, start_seconds DOUBLE, end_seconds DOUBLE, signals STRUCT("name" VARCHAR, score DOUBLE)[], judged_seconds DOUBLE, stream BIGINT, look VARCHAR)[],
  duration_seconds DOUBLE,
  analyzed_seconds DOUBLE,
  width BIGINT,
  height BIGINT,
  video_codec VARCHAR,
  audio_codec VARCHAR,
  model_version VARCHAR,
  policy_version VARCHAR,
  schema_version BIGINT,
  scanned_at TIMESTAMP WITH TIME ZONE,
  processing_seconds DOUBLE,
  media_type VARCHAR,
  scores STRUCT(branch VARCHAR, score DOUBLE, judged_seconds DOUBLE)[],
  generated_score DOUBLE,
  reasons VARCHAR[],
  facts STRUCT("name" VARCHAR, "value" VARCHAR)[],
  content_sha256 VARCHAR,
  scope VARCHAR,
  face_positions STRUCT(track BIGINT, "seconds" DOUBLE, box STRUCT(x BIGINT, y BIGINT, width BIGINT, height BIGINT))[],
  looks STRUCT(branch VARCHAR, look VARCHAR, start_seconds DOUBLE, end_seconds DOUBLE, stream BIGINT)[],
  fingerprint BLOB
);
SET VARIABLE result_schema = (
  SELECT map(list(column_name), list({name: column_name, type: column_type, default_value: NULL::TEXT}))
  FROM (DESCRIBE result_columns)
);

CREATE OR REPLACE VIEW uploads AS
WITH stored AS (
  SELECT * EXCLUDE (fingerprint), CAST(timezone('UTC', scanned_at) AS DATE) AS scan_date
  FROM read_parquet(
    getvariable('results') || '/scan_date=*/*.parquet', schema = getvariable('result_schema'), hive_partitioning = false
  )
),
timed AS (
  SELECT
    *,
    epoch(min(scanned_at) OVER same_version - uploaded_at) AS latency_seconds,
    max(coalesce(if(starts_with(uri, 'gs://'), uploaded_at, NULL), scanned_at)) OVER same_version AS seen_at,
    verdict IS NOT DISTINCT FROM 'flagged' AND scanned_at = max(scanned_at) OVER (PARTITION BY scan_id) AS flag_stands
  FROM stored
  WINDOW same_version AS (PARTITION BY uri, source_version)
)
SELECT
  * EXCLUDE (seen_at, flag_stands, latency_seconds) REPLACE (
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
    coalesce(facts, []) AS facts,
    coalesce(face_positions, []) AS face_positions
  ),
  CAST(timezone('UTC', coalesce(uploaded_at, scanned_at)) AS DATE) AS upload_date,
  latency_seconds
FROM timed
QUALIFY row_number() OVER (
  PARTITION BY uri
  ORDER BY source_version = 'missing', seen_at DESC, source_version DESC,
    (scope IS NULL OR flag_stands) DESC, scanned_at DESC, scan_id DESC
) = 1;

CREATE OR REPLACE VIEW branch_scores AS
SELECT uri, upload_date, status, model_version, policy_version, unnest(scores, recursive := true) FROM uploads;

CREATE OR REPLACE VIEW flag_reasons AS
SELECT uri, upload_date, unnest(reasons) AS reason, generate_subscripts(reasons, 1) AS place FROM uploads;
