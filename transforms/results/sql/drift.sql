-- Scores of fully checked uploads. A step between days under one version means that the uploads changed.
SELECT
  model_version,
  policy_version,
  upload_date,
  COUNT(*) AS uploads,
  AVG(IF(verdict = 'flagged', 1, 0)) AS flag_rate,
  AVG(face_score) AS mean_face_score,
  AVG(speech_score) AS mean_speech_score,
  AVG(lip_score) AS mean_lip_score
FROM uploads
WHERE status = 'ok' AND score IS NOT NULL
GROUP BY model_version, policy_version, upload_date
ORDER BY upload_date, model_version, policy_version;
