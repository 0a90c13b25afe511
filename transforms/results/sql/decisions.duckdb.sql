-- What moderators said of the uploads in `uploads`. Read this after the first decision is stored.
CREATE OR REPLACE VIEW decision_history AS
WITH log AS (
  FROM read_parquet(getvariable('results') || '/_decisions/*.parquet', union_by_name = true)
  UNION ALL BY NAME
  SELECT NULL::VARCHAR AS reviewer, NULL::BOOLEAN AS is_note WHERE false  -- release 0.2.0 stored neither
),
matched AS (
  SELECT uploads.uri, log.* EXCLUDE (uri) FROM uploads JOIN log USING (uri, source_version)
  UNION ALL
  SELECT uploads.uri, log.* EXCLUDE (uri) FROM uploads JOIN log USING (content_sha256)
)
SELECT uri, decision, note, untouched, in_sample, decided_at, reviewer, coalesce(is_note, false) AS is_note
FROM matched
QUALIFY row_number() OVER (PARTITION BY uri, decided_at ORDER BY note DESC) = 1;

-- The decision that holds for each upload that has one, with the latest note. In release 0.2.0 an empty one replaced it.
CREATE OR REPLACE VIEW decisions AS
SELECT * EXCLUDE (is_note) REPLACE (
  coalesce(arg_max(note, decided_at) FILTER (note <> '' OR reviewer IS NULL) OVER (PARTITION BY uri), '') AS note
)
FROM decision_history
QUALIFY row_number() OVER (PARTITION BY uri ORDER BY is_note, decided_at DESC) = 1 AND decision IS NOT NULL AND NOT is_note;
