-- Adds `file_changes`, and `exit_code` and `sandbox` in `tool_calls`. For entries that were written
-- before results had these fields, they are derived from what those do hold.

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
    AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

-- One row for each file that a call changed, at the seq of its result. An older result of a file
-- tool lists nothing, and there the memo of its start says what changed.
CREATE VIEW file_changes AS
SELECT e.session, e.seq, json_extract(e.payload, '$.call') AS call, e.at,
    json_extract(c.value, '$.path') AS path,
    json_extract(c.value, '$.change') AS change
FROM entries e
JOIN json_each(iif(json_valid(e.payload), e.payload, '{}'), '$.changes') c
WHERE e.kind = 'tool_result' AND c.type = 'object'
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
    AND CASE WHEN json_valid(e.payload) THEN
        json_extract(e.payload, '$.tool') IN ('write_file', 'edit_file', 'delete_file')
        AND json_extract(e.payload, '$.status') = 'ok'
        AND json_type(e.payload, '$.changes') IS NULL END
    AND json_extract(started.payload, '$.memo.before')
        IS NOT json_extract(started.payload, '$.memo.after')
    AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);
