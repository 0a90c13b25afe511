SELECT status, error_code, COUNT(*) AS uploads, MIN(uri) AS example
FROM uploads
WHERE status != 'ok'
GROUP BY status, error_code
ORDER BY COUNT(*) DESC, error_code;
