-- The decision that holds for each upload in `uploads` that has one. Read this after the first decision is stored.
CREATE OR REPLACE VIEW decisions AS
WITH log AS (FROM read_parquet(getvariable('results') || '/_decisions/*.parquet')),
matched AS (
  SELECT uploads.uri, decision, note, untouched, in_sample, decided_at FROM uploads JOIN log USING (uri, source_version)
  UNION ALL
  SELECT uploads.uri, decision, note, untouched, in_sample, decided_at FROM uploads JOIN log USING (content_sha256)
)
FROM matched
QUALIFY row_number() OVER (PARTITION BY uri ORDER BY decided_at DESC) = 1 AND decision IS NOT NULL;
