-- Why uploads are flagged. One upload may have several reasons, and a row of schema 1 has none until it is rescored.
SELECT reason, COUNT(*) AS uploads, COUNTIF(place = 1) AS as_strongest, MIN(uri) AS example
FROM flag_reasons
GROUP BY reason
ORDER BY COUNT(*) DESC, reason;
