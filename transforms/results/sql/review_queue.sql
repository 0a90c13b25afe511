-- Known forgeries, the other flagged uploads from the most suspect down, and then those that were only partly checked.
SELECT
  uri, verdict, status, score, face_score, speech_score, lip_score, analyzed_seconds, error_message, uploaded_at,
  media_type, reasons, scores, generated_score
FROM uploads
WHERE verdict = 'flagged' OR status = 'partial'
ORDER BY uri IN (SELECT uri FROM flag_reasons WHERE reason = 'known_forgery') DESC, score DESC NULLS LAST, uri;
