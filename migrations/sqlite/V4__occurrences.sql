-- Adds `occurrences`, `actor` and `via` in `approvals`, and `served_by` and `reasoning_tokens` in
-- `usage`. For entries that were written before they had these fields, they are NULL.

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
    AND CASE WHEN json_valid(payload) THEN json_type(payload, '$.usage') = 'object' END
    AND NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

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
