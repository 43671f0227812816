-- Adds `occurrences`, `actor` and `via` in `approvals`, and `served_by` and `reasoning_tokens` in
-- `usage`. For entries that were written before they had these fields, they are NULL.
--
-- The indexes spare a report the entries of other times, and `usage` all payloads. A view uses one
-- only if it repeats its conditions word for word.

CREATE INDEX entries_by_time ON entries (at, session, seq, kind,
    json_type(payload, '$.usage'),
    json_extract(payload, '$.model'),
    json_extract(payload, '$.usage.input_tokens'),
    json_extract(payload, '$.usage.output_tokens'),
    json_extract(payload, '$.usage.cached_tokens'),
    json_extract(payload, '$.usage.cost'))
WHERE kind NOT IN ('user', 'approval', 'tool_started', 'tool_result', 'turn_end', 'context', 'event')
    AND json_valid(payload);

-- The results that may have changed a file: they list changes, or are those of a file tool.
CREATE INDEX entries_with_changes ON entries (at)
WHERE kind = 'tool_result'
    AND (instr(payload, '"changes"') OR instr(payload, 'e_file"') OR instr(payload, 'edit_file"'));

CREATE INDEX forks ON sessions (inherited_before) WHERE inherited_before > 0;

CREATE INDEX entries_of_schedules ON entries (kind, session)
WHERE kind = 'occurrence' OR kind = 'occurrence_delivered';

DROP VIEW tool_calls;

-- A call's id may come again later in a session, so its result is the first one after it. A call
-- that was run again after a crash has several approvals, of which the last counts.
CREATE VIEW tool_calls AS
SELECT e.session, e.seq, json_extract(c.value, '$.id') AS call, e.at,
    json_extract(c.value, '$.tool') AS tool,
    json_extract(replace(replace(c.value, '\\', '\u005c'), '\u0000', '\ufffd'), '$.arguments')
        AS arguments,
    json_extract(a.payload, '$.risk') AS risk,
    json_extract(a.payload, '$.decision') AS decision,
    json_extract(a.payload, '$.decided_by') AS decided_by,
    coalesce(json_extract(r.payload, '$.status'), 'pending') AS status,
    json_extract(r.payload, '$.duration_ms') AS duration_ms,
    json_extract(replace(replace(r.payload, '\\', '\u005c'), '\u0000', '\ufffd'), '$.output')
        AS output,
    coalesce(json_extract(r.payload, '$.exit_code'),
        CASE WHEN json_extract(c.value, '$.tool') IN ('run_command', 'git', 'gh')
                AND json_type(r.payload, '$.details.exit.code') = 'integer'
            THEN json_extract(r.payload, '$.details.exit.code') END) AS exit_code,
    coalesce(json_extract(r.payload, '$.sandbox'),
        CASE WHEN json_extract(c.value, '$.tool') IN ('run_command', 'git', 'gh')
            THEN CASE json_type(r.payload, '$.details.sandboxed')
                WHEN 'true' THEN 'landlock' WHEN 'false' THEN 'none' END END) AS sandbox
FROM entries e
JOIN json_each(iif(json_valid(e.payload), e.payload, '{}'), '$.calls') c
LEFT JOIN entries r ON r.session = e.session AND r.seq = (
    SELECT seq FROM entries
    WHERE kind IN ('approval', 'tool_started', 'tool_result') AND json_valid(payload)
        AND session = e.session AND json_extract(payload, '$.call') = json_extract(c.value, '$.id')
        AND seq > e.seq AND +kind = 'tool_result'
    ORDER BY seq LIMIT 1)
LEFT JOIN entries a ON a.session = e.session AND a.seq = (
    SELECT seq FROM entries
    WHERE kind IN ('approval', 'tool_started', 'tool_result') AND json_valid(payload)
        AND session = e.session AND json_extract(payload, '$.call') = json_extract(c.value, '$.id')
        AND seq > e.seq AND seq <= coalesce(r.seq, 9223372036854775807) AND +kind = 'approval'
    ORDER BY seq DESC LIMIT 1)
WHERE e.kind IN ('assistant', 'host_call') AND c.type = 'object'
    AND e.kind NOT IN ('user', 'approval', 'tool_started', 'tool_result', 'turn_end', 'context', 'event')
    AND json_valid(e.payload)
    AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

DROP VIEW file_changes;

-- One row for each file that a call changed, at the seq of its result. An older result of a file
-- tool lists nothing, and there the memo of its start says what changed.
CREATE VIEW file_changes AS
SELECT e.session, e.seq, json_extract(e.payload, '$.call') AS call, e.at,
    json_extract(c.value, '$.path') AS path,
    json_extract(c.value, '$.change') AS change
FROM entries e
JOIN json_each(iif(json_valid(e.payload), e.payload, '{}'), '$.changes') c
WHERE e.kind = 'tool_result' AND c.type = 'object'
    AND (instr(e.payload, '"changes"') OR instr(e.payload, 'e_file"') OR instr(e.payload, 'edit_file"'))
    AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before)
UNION ALL
SELECT e.session, e.seq, json_extract(e.payload, '$.call'), e.at,
    json_extract(started.payload, '$.memo.name'),
    CASE WHEN json_extract(started.payload, '$.memo.before') IS NULL THEN 'created'
        WHEN json_extract(started.payload, '$.memo.after') IS NULL THEN 'deleted'
        ELSE 'modified' END
FROM entries e
CROSS JOIN entries started ON started.session = e.session AND started.seq = (
    SELECT seq FROM entries
    WHERE kind IN ('approval', 'tool_started', 'tool_result') AND json_valid(payload)
        AND session = e.session AND seq < e.seq
        AND json_extract(payload, '$.call') = json_extract(e.payload, '$.call')
    ORDER BY seq DESC LIMIT 1)
WHERE e.kind = 'tool_result' AND started.kind = 'tool_started'
    AND (instr(e.payload, '"changes"') OR instr(e.payload, 'e_file"') OR instr(e.payload, 'edit_file"'))
    AND CASE WHEN json_valid(e.payload) THEN
        json_extract(e.payload, '$.tool') IN ('write_file', 'edit_file', 'delete_file')
        AND json_extract(e.payload, '$.status') = 'ok'
        AND json_type(e.payload, '$.changes') IS NULL END
    AND json_extract(started.payload, '$.memo.before')
        IS NOT json_extract(started.payload, '$.memo.after')
    AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

DROP VIEW approvals;

CREATE VIEW approvals AS
SELECT session, seq, json_extract(payload, '$.call') AS call, at,
    json_extract(payload, '$.tool') AS tool,
    json_extract(payload, '$.risk') AS risk,
    json_extract(payload, '$.decision') AS decision,
    json_extract(payload, '$.decided_by') AS decided_by,
    json_extract(replace(replace(payload, '\\', '\u005c'), '\u0000', '\ufffd'), '$.reason') AS reason,
    json_extract(payload, '$.actor') AS actor,
    json_extract(payload, '$.via') AS via
FROM entries e
WHERE kind = 'approval' AND json_valid(payload)
    AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

DROP VIEW usage;

-- A flow keeps a reply inside an entry of its own.
CREATE VIEW usage AS
SELECT session, seq, at, json_extract(payload, '$.model') AS model,
    coalesce(json_extract(payload, '$.usage.input_tokens'), 0) AS input_tokens,
    coalesce(json_extract(payload, '$.usage.output_tokens'), 0) AS output_tokens,
    coalesce(json_extract(payload, '$.usage.cached_tokens'), 0) AS cached_tokens,
    json_extract(payload, '$.usage.cost') AS cost,
    coalesce(json_extract(payload, '$.served_by'), json_extract(payload, '$.reply.served_by'),
        json_extract(payload, '$.payload.served_by')) AS served_by,
    json_extract(payload, '$.usage.reasoning_tokens') AS reasoning_tokens
FROM entries e
WHERE kind NOT IN ('user', 'approval', 'tool_started', 'tool_result', 'turn_end', 'context', 'event')
    AND json_valid(payload) AND json_type(payload, '$.usage') = 'object'
    AND (session NOT IN (SELECT id FROM sessions WHERE inherited_before > 0)
        OR seq >= (SELECT inherited_before FROM sessions WHERE id = e.session));

-- A due time has an entry for each change of its status, of which the last counts. Beside `max`,
-- SQLite takes the other columns from the same row.
CREATE VIEW occurrences AS
SELECT o.schedule, o.due, o.status, o.run AS session,
    (o.holder, o.seq) IN (
        SELECT session, json_extract(payload, '$.item') FROM entries
        WHERE kind = 'occurrence_delivered' AND json_valid(payload)) AS delivered
FROM (
    SELECT e.session AS holder, max(e.seq) AS seq, d.value AS due,
        json_extract(e.payload, '$.schedule') AS schedule,
        json_extract(e.payload, '$.status') AS status,
        json_extract(e.payload, '$.session') AS run
    FROM entries e
    JOIN json_each(iif(json_valid(e.payload), e.payload, '{}'), '$.due') d
    WHERE e.kind = 'occurrence'
        AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before)
    GROUP BY e.session, d.value) o;
