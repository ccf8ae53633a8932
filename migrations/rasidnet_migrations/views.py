"""SQL views. A revision that changes one must drop it and create it again."""

# The Wilson interval at 95%, z² = 3.8414…; n is `runs` and k is `successes`.
SUCCESS_RATES = """
CREATE VIEW success_rates AS
SELECT job, name, problem, variant, method, goal, runs, finished, errors, successes,
       CASE WHEN finished = runs THEN k / runs END AS success_rate,
       CASE WHEN finished = runs AND k = 0 THEN 0.0
            WHEN finished = runs THEN (k + z2 / 2 - sqrt(z2 * (k * (runs - k) / runs + z2 / 4))) / (runs + z2)
       END AS interval_low,
       CASE WHEN k = runs THEN 1.0
            WHEN finished = runs THEN (k + z2 / 2 + sqrt(z2 * (k * (runs - k) / runs + z2 / 4))) / (runs + z2)
       END AS interval_high,
       k / runs AS bound_low,
       (k + runs - finished) / runs AS bound_high
FROM (
    SELECT *, CAST(successes AS double precision) AS k, CAST(3.841458820694124 AS double precision) AS z2
    FROM (
        SELECT jobs.id AS job, jobs.name, jobs.problem, variants.name AS variant, variants.method, jobs.goal,
               count(*) AS runs,
               count(CASE WHEN runs.state = 'done' THEN 1 END) AS finished,
               count(CASE WHEN runs.state = 'error' THEN 1 END) AS errors,
               CASE WHEN jobs.goal IS NOT NULL THEN count(CASE WHEN runs.outcome = 'goal' THEN 1 END) END
                   AS successes
        FROM jobs
        JOIN variants ON variants.job_id = jobs.id
        JOIN runs ON runs.variant_id = variants.id
        GROUP BY jobs.id, variants.id
    ) AS counted
) AS typed
"""
