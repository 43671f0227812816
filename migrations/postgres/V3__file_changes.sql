-- Adds `file_changes`, and `exit_code` and `sandbox` in `tool_calls`, as in SQLite. For entries that
-- were written before results had these fields, they are derived from what those do hold.

-- `seq + 0` keeps the planner from walking the primary key in place of `entries_by_call`.
CREATE OR REPLACE VIEW tool_calls AS
SELECT e.session, e.seq, c ->> 'id' AS call, e.at, c ->> 'tool' AS tool,
    c ->> 'arguments' AS arguments,
    a.p ->> 'risk' AS risk, a.p ->> 'decision' AS decision, a.p ->> 'decided_by' AS decided_by,
    coalesce(r.p ->> 'status', 'pending') AS status,
    (r.p ->> 'duration_ms')::numeric AS duration_ms, r.p ->> 'output' AS output,
    coalesce((r.p ->> 'exit_code')::numeric,
        CASE WHEN c ->> 'tool' IN ('run_command', 'git', 'gh')
            THEN jsonb_path_query_first(r.p, '$.details.exit.code ? (@.type() == "number")')::numeric
        END) AS exit_code,
    coalesce(r.p ->> 'sandbox',
        CASE WHEN c ->> 'tool' IN ('run_command', 'git', 'gh')
            THEN CASE r.p #>> '{details,sandboxed}' WHEN 'true' THEN 'landlock' WHEN 'false' THEN 'none' END
        END) AS sandbox
FROM entries e
CROSS JOIN jsonb_path_query(readable(e.payload), 'strict $.calls[*]', silent => true) c
LEFT JOIN LATERAL (
    SELECT seq, readable(payload) AS p FROM entries
    WHERE session = e.session AND readable(payload) ->> 'call' = c ->> 'id'
        AND seq + 0 > e.seq AND kind = 'tool_result'
    ORDER BY seq + 0 LIMIT 1) r ON true
LEFT JOIN LATERAL (
    SELECT readable(payload) AS p FROM entries
    WHERE session = e.session AND readable(payload) ->> 'call' = c ->> 'id'
        AND seq + 0 > e.seq AND seq + 0 <= coalesce(r.seq, 9223372036854775807) AND kind = 'approval'
    ORDER BY seq + 0 DESC LIMIT 1) a ON true
WHERE e.kind IN ('assistant', 'host_call')
    AND NOT EXISTS (SELECT FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

-- One row for each file that a call changed, at the seq of its result. An older result of a file
-- tool lists nothing, and there the memo of its start says what changed.
CREATE VIEW file_changes AS
SELECT e.session, e.seq, p ->> 'call' AS call, e.at, c ->> 'path' AS path, c ->> 'change' AS change
FROM entries e
CROSS JOIN readable(e.payload) p
CROSS JOIN jsonb_path_query(p, 'strict $.changes[*]', silent => true) c
WHERE e.kind = 'tool_result'
    AND NOT EXISTS (SELECT FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before)
UNION ALL
SELECT e.session, e.seq, p ->> 'call', e.at, started.memo ->> 'name',
    CASE WHEN started.memo ->> 'before' IS NULL THEN 'created'
        WHEN started.memo ->> 'after' IS NULL THEN 'deleted'
        ELSE 'modified' END
FROM entries e
CROSS JOIN readable(e.payload) p
JOIN LATERAL (
    SELECT kind, readable(payload) -> 'memo' AS memo FROM entries
    WHERE session = e.session AND readable(payload) ->> 'call' = p ->> 'call'
        AND seq + 0 < e.seq AND kind IN ('approval', 'tool_started', 'tool_result')
    ORDER BY seq + 0 DESC LIMIT 1) started ON started.kind = 'tool_started'
WHERE e.kind = 'tool_result' AND p ->> 'tool' IN ('write_file', 'edit_file', 'delete_file')
    AND p ->> 'status' = 'ok' AND p -> 'changes' IS NULL
    AND started.memo ->> 'before' IS DISTINCT FROM started.memo ->> 'after'
    AND NOT EXISTS (SELECT FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

-- Whoever may read the calls may read their changes.
DO $$
DECLARE
    reader oid;
BEGIN
    FOR reader IN
        SELECT DISTINCT grantee FROM pg_class, aclexplode(relacl)
        WHERE pg_class.oid = 'tool_calls'::regclass AND privilege_type = 'SELECT'
    LOOP
        EXECUTE 'GRANT SELECT ON file_changes TO '
            || CASE reader WHEN 0 THEN 'PUBLIC' ELSE reader::regrole::text END;
    END LOOP;
END $$;
