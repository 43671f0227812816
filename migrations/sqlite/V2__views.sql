-- The audit views. They read only `entries`, and `id` and `inherited_before` of `sessions`.
--
-- Older SQLite cuts a string off at an escaped NUL, which would hide the text after it. So free
-- text is read with each NUL turned into U+FFFD. Escaped backslashes are respelled first, so that
-- a backslash followed by the letters u0000 stays as it is.

CREATE VIEW messages AS
SELECT session, seq, at, kind AS role,
    json_extract(replace(replace(payload, '\\', '\u005c'), '\u0000', '\ufffd'), '$.text') AS text
FROM entries
WHERE kind IN ('user', 'assistant') AND json_valid(payload);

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
        AS output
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

CREATE VIEW approvals AS
SELECT session, seq, json_extract(payload, '$.call') AS call, at,
    json_extract(payload, '$.tool') AS tool,
    json_extract(payload, '$.risk') AS risk,
    json_extract(payload, '$.decision') AS decision,
    json_extract(payload, '$.decided_by') AS decided_by,
    json_extract(replace(replace(payload, '\\', '\u005c'), '\u0000', '\ufffd'), '$.reason') AS reason
FROM entries e
WHERE kind = 'approval' AND json_valid(payload)
    AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

CREATE VIEW usage AS
SELECT session, seq, at, json_extract(payload, '$.model') AS model,
    coalesce(json_extract(payload, '$.usage.input_tokens'), 0) AS input_tokens,
    coalesce(json_extract(payload, '$.usage.output_tokens'), 0) AS output_tokens,
    coalesce(json_extract(payload, '$.usage.cached_tokens'), 0) AS cached_tokens,
    json_extract(payload, '$.usage.cost') AS cost
FROM entries e
WHERE kind NOT IN ('user', 'approval', 'tool_started', 'tool_result', 'turn_end', 'context', 'event')
    AND CASE WHEN json_valid(payload) THEN json_type(payload, '$.usage') = 'object' END
    AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

-- The step of a call just before its start must be a person's yes, so one yes covers one start.
-- An imported call has no start, and so never shows here.
CREATE VIEW unapproved_destructive AS
SELECT e.session, e.seq, json_extract(e.payload, '$.call') AS call, e.at,
    json_extract(e.payload, '$.tool') AS tool,
    json_extract(a.payload, '$.decision') AS decision,
    json_extract(a.payload, '$.decided_by') AS decided_by
FROM entries e
LEFT JOIN entries a ON a.session = e.session AND a.kind = 'approval' AND a.seq = (
    SELECT seq FROM entries
    WHERE kind IN ('approval', 'tool_started', 'tool_result') AND json_valid(payload)
        AND session = e.session AND seq < e.seq
        AND json_extract(payload, '$.call') = json_extract(e.payload, '$.call')
    ORDER BY seq DESC LIMIT 1)
WHERE e.kind = 'tool_started' AND json_valid(e.payload)
    AND 'destructive' IN (json_extract(e.payload, '$.risk'), json_extract(a.payload, '$.risk'))
    AND (json_extract(a.payload, '$.decision') IS NOT 'allowed'
        OR json_extract(a.payload, '$.decided_by') IS NOT 'user'
        OR json_extract(a.payload, '$.risk') IS NOT 'destructive');
