-- Adds `occurrences`, `actor` and `via` in `approvals`, and `served_by` and `reasoning_tokens` in
-- `usage`, as in SQLite. For entries that were written before they had these fields, they are NULL.

CREATE OR REPLACE VIEW approvals AS
SELECT session, seq, p ->> 'call' AS call, at, p ->> 'tool' AS tool, p ->> 'risk' AS risk,
    p ->> 'decision' AS decision, p ->> 'decided_by' AS decided_by, p ->> 'reason' AS reason,
    p ->> 'actor' AS actor, p ->> 'via' AS via
FROM entries e, readable(payload) p
WHERE kind = 'approval'
    AND NOT EXISTS (SELECT FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

-- A host's own kind may hold anything, so a count that is no number is read as absent. A flow keeps a
-- reply inside an entry of its own.
CREATE OR REPLACE VIEW usage AS
SELECT session, seq, at, p ->> 'model' AS model,
    coalesce(jsonb_path_query_first(p, '$.usage.input_tokens ? (@ >= 0)')::numeric, 0) AS input_tokens,
    coalesce(jsonb_path_query_first(p, '$.usage.output_tokens ? (@ >= 0)')::numeric, 0) AS output_tokens,
    coalesce(jsonb_path_query_first(p, '$.usage.cached_tokens ? (@ >= 0)')::numeric, 0) AS cached_tokens,
    jsonb_path_query_first(p, '$.usage.cost ? (@.type() == "number")')::numeric AS cost,
    coalesce(p ->> 'served_by', p #>> '{reply,served_by}', p #>> '{payload,served_by}') AS served_by,
    jsonb_path_query_first(p, '$.usage.reasoning_tokens ? (@ >= 0)')::numeric AS reasoning_tokens
FROM entries e, readable(payload) p
WHERE kind NOT IN ('user', 'approval', 'tool_started', 'tool_result', 'turn_end', 'context', 'event')
    AND jsonb_typeof(p -> 'usage') = 'object'
    AND NOT EXISTS (SELECT FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

-- A due time has an entry for each change of its status, of which the last counts.
CREATE VIEW occurrences AS
SELECT o.schedule, o.due, o.status, o.run AS session,
    ((o.holder, o.seq::text) IN (
        SELECT session, readable(payload) ->> 'item' FROM entries
        WHERE kind = 'occurrence_delivered'))::int AS delivered
FROM (
    SELECT DISTINCT ON (e.session, d #>> '{}') e.session AS holder, e.seq, d #>> '{}' AS due,
        p ->> 'schedule' AS schedule, p ->> 'status' AS status, p ->> 'session' AS run
    FROM entries e
    CROSS JOIN readable(e.payload) p
    CROSS JOIN jsonb_path_query(p, 'strict $.due[*]', silent => true) d
    WHERE e.kind = 'occurrence'
        AND NOT EXISTS (SELECT FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before)
    ORDER BY e.session, d #>> '{}', e.seq DESC) o;

-- Whoever may read the calls may read the occurrences.
DO $$
DECLARE
    reader oid;
BEGIN
    FOR reader IN
        SELECT DISTINCT grantee FROM pg_class, aclexplode(relacl)
        WHERE pg_class.oid = 'tool_calls'::regclass AND privilege_type = 'SELECT'
    LOOP
        EXECUTE 'GRANT SELECT ON occurrences TO '
            || CASE reader WHEN 0 THEN 'PUBLIC' ELSE reader::regrole::text END;
    END LOOP;
END $$;
