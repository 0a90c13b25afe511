-- Like drift, with a row for every detector that judged.
SELECT
  model_version,
  policy_version,
  upload_date,
  branch,
  COUNT(*) AS uploads,
  AVG(IF(score >= 0.5, 1, 0)) AS flag_rate,
  AVG(score) AS mean_score
FROM branch_scores
WHERE status = 'ok'
GROUP BY model_version, policy_version, upload_date, branch
ORDER BY upload_date, model_version, policy_version, branch;
