-- Flagged uploads, most suspect first, then those that were only partly checked.
SELECT
  uri, verdict, status, score, face_score, speech_score, lip_score, analyzed_seconds, error_message, uploaded_at,
  media_type, reasons, scores, generated_score
FROM uploads
WHERE verdict = 'flagged' OR status = 'partial'
ORDER BY score DESC NULLS LAST, uri;
