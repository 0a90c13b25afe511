-- Scores of fully checked uploads. A step between days under one version means that the uploads changed.
-- mean_scores names every detector that judged, also one that has no column of its own.
WITH days AS (
  SELECT
    model_version,
    policy_version,
    upload_date,
    COUNT(*) AS uploads,
    AVG(IF(verdict = 'flagged', 1, 0)) AS flag_rate,
    AVG(face_score) AS mean_face_score,
    AVG(speech_score) AS mean_speech_score,
    AVG(lip_score) AS mean_lip_score,
    AVG(generated_score) AS mean_generated_score
  FROM uploads
  WHERE status = 'ok' AND score IS NOT NULL
  GROUP BY model_version, policy_version, upload_date
),
means AS (
  SELECT model_version, policy_version, upload_date, CONCAT(branch, '=', CAST(ROUND(AVG(score), 4) AS STRING)) AS mean
  FROM branch_scores
  WHERE status = 'ok'
  GROUP BY model_version, policy_version, upload_date, branch
),
listed AS (
  SELECT model_version, policy_version, upload_date, STRING_AGG(mean, ' ' ORDER BY mean) AS mean_scores
  FROM means
  GROUP BY model_version, policy_version, upload_date
)
SELECT *
FROM days LEFT JOIN listed USING (model_version, policy_version, upload_date)
ORDER BY upload_date, model_version, policy_version;
