-- The audit views, with the rows and columns of SQLite's.

CREATE VIEW messages AS
SELECT session, seq, at, kind AS role, readable(payload) ->> 'text' AS text
FROM entries
WHERE kind IN ('user', 'assistant');

-- A call's id may come again later in a session, so its result is the first one after it. A call
-- that was run again after a crash has several approvals, of which the last counts.
--
-- `seq + 0` keeps the planner from walking the primary key in place of `entries_by_call`.
CREATE VIEW tool_calls AS
SELECT e.session, e.seq, c ->> 'id' AS call, e.at, c ->> 'tool' AS tool,
    c ->> 'arguments' AS arguments,
    a.p ->> 'risk' AS risk, a.p ->> 'decision' AS decision, a.p ->> 'decided_by' AS decided_by,
    coalesce(r.p ->> 'status', 'pending') AS status,
    (r.p ->> 'duration_ms')::numeric AS duration_ms, r.p ->> 'output' AS output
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

CREATE VIEW approvals AS
SELECT session, seq, p ->> 'call' AS call, at, p ->> 'tool' AS tool, p ->> 'risk' AS risk,
    p ->> 'decision' AS decision, p ->> 'decided_by' AS decided_by, p ->> 'reason' AS reason
FROM entries e, readable(payload) p
WHERE kind = 'approval'
    AND NOT EXISTS (SELECT FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

-- A host's own kind may hold anything, so a count that is no number is read as absent.
CREATE VIEW usage AS
SELECT session, seq, at, p ->> 'model' AS model,
    coalesce(jsonb_path_query_first(p, '$.usage.input_tokens ? (@ >= 0)')::numeric, 0) AS input_tokens,
    coalesce(jsonb_path_query_first(p, '$.usage.output_tokens ? (@ >= 0)')::numeric, 0) AS output_tokens,
    coalesce(jsonb_path_query_first(p, '$.usage.cached_tokens ? (@ >= 0)')::numeric, 0) AS cached_tokens,
    jsonb_path_query_first(p, '$.usage.cost ? (@.type() == "number")')::numeric AS cost
FROM entries e, readable(payload) p
WHERE kind NOT IN ('user', 'approval', 'tool_started', 'tool_result', 'turn_end', 'context', 'event')
    AND jsonb_typeof(p -> 'usage') = 'object'
    AND NOT EXISTS (SELECT FROM sessions s WHERE s.id = e.session AND e.seq < s.inherited_before);

-- The step of a call just before its start must be a person's yes, so one yes covers one start.
-- An imported call has no start, and so never shows here.
CREATE VIEW unapproved_destructive AS
SELECT e.session, e.seq, started ->> 'call' AS call, e.at, started ->> 'tool' AS tool,
    a.p ->> 'decision' AS decision, a.p ->> 'decided_by' AS decided_by
FROM entries e
CROSS JOIN readable(e.payload) started
LEFT JOIN LATERAL (
    SELECT kind, readable(payload) AS p FROM entries
    WHERE session = e.session AND readable(payload) ->> 'call' = started ->> 'call'
        AND seq + 0 < e.seq AND kind IN ('approval', 'tool_started', 'tool_result')
    ORDER BY seq + 0 DESC LIMIT 1) a ON a.kind = 'approval'
WHERE e.kind = 'tool_started' AND 'destructive' IN (started ->> 'risk', a.p ->> 'risk')
    AND (a.p ->> 'decision', a.p ->> 'decided_by', a.p ->> 'risk')
        IS DISTINCT FROM ('allowed', 'user', 'destructive');

-- What a search reads of an entry. Each search would otherwise find the results of the one before.
CREATE FUNCTION said(kind text, payload text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN kind IN ('user', 'assistant', 'event') THEN readable(payload) ->> 'text'
    WHEN kind = 'tool_result' AND readable(payload) ->> 'tool' <> 'search_history'
        THEN readable(payload) ->> 'output'
END;

-- Text without case, accents or compatibility forms.
CREATE FUNCTION folded(words text) RETURNS text LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF octet_length(words) > length(words) THEN
        words := normalize(regexp_replace(normalize(words, NFKD), '[\u0300-\u036f]', '', 'g'), NFC);
    END IF;
    RETURN lower(words);
END $$;
