-- One row. Every commit reads it, and a migration locks it.
CREATE TABLE tole_storage (version integer NOT NULL);
INSERT INTO tole_storage VALUES (0);

-- A payload as jsonb, or NULL if it is none. PostgreSQL's text can hold neither a NUL nor half a
-- surrogate pair, so those become U+FFFD. Escaped backslashes are respelled first, so that a
-- backslash followed by the letters u0000 stays as it is.
CREATE FUNCTION readable(payload text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN payload::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    BEGIN
        RETURN regexp_replace(
            regexp_replace(replace(payload, '\\', '\u005c'),
                '\\u0000|\\ud[89ab]..(?!\\ud[c-f])', '\\ufffd', 'gi'),
            '(?<!\\ud[89ab]..)\\ud[c-f]..', '\\ufffd', 'gi')::jsonb;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        RETURN NULL;
    END;
END $$;

-- A session's head, and what a list shows of it. `state` is as if it had no writer. Each writer
-- raises `epoch` when it opens the session, and commits only while the epoch is still its own.
CREATE TABLE sessions (
    id text COLLATE "C" PRIMARY KEY,
    name text UNIQUE,
    title text,
    workspace text,
    state text NOT NULL,
    created_at text COLLATE "C" NOT NULL,
    updated_at text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    hash text NOT NULL,
    inherited_before bigint NOT NULL,
    damage text,
    registers text NOT NULL,
    epoch bigint NOT NULL DEFAULT 1
) WITH (fillfactor = 50);

-- `payload` is text, because the hash chain covers its bytes.
CREATE TABLE entries (
    session text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    id text NOT NULL,
    parent text,
    at text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    payload text NOT NULL,
    hash text NOT NULL,
    PRIMARY KEY (session, seq)
);

CREATE INDEX entries_by_call ON entries (session, (readable(payload) ->> 'call'), seq)
WHERE kind IN ('approval', 'tool_started', 'tool_result');

CREATE TABLE blobs (
    session text COLLATE "C" NOT NULL,
    digest text COLLATE "C" NOT NULL,
    bytes bytea NOT NULL,
    PRIMARY KEY (session, digest)
);

CREATE TABLE removals (
    session text COLLATE "C" NOT NULL,
    at text COLLATE "C" NOT NULL,
    hash text,
    moved_to text,
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE restrict_violation USING MESSAGE = format('%s of %s is refused', TG_OP, TG_TABLE_NAME);
END $$;

CREATE FUNCTION refuse_stray_delete() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT AS $$
BEGIN
    IF TG_TABLE_NAME = 'sessions' THEN
        IF EXISTS (SELECT FROM removals
                   WHERE session = OLD.id AND xmin = pg_current_xact_id()::xid) THEN
            RETURN OLD;
        END IF;
    ELSIF NOT EXISTS (SELECT FROM sessions WHERE id = OLD.session) THEN
        RETURN OLD;
    END IF;
    RAISE restrict_violation USING MESSAGE = 'a session goes only as a whole: use `tole rm`';
END $$;

CREATE INDEX removals_by_session ON removals (session);

CREATE TRIGGER no_change BEFORE UPDATE OR TRUNCATE ON entries EXECUTE FUNCTION refuse_change();
CREATE TRIGGER no_change BEFORE TRUNCATE ON sessions EXECUTE FUNCTION refuse_change();
CREATE TRIGGER no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON removals
    EXECUTE FUNCTION refuse_change();
CREATE TRIGGER no_stray_delete BEFORE DELETE ON entries
    FOR EACH ROW EXECUTE FUNCTION refuse_stray_delete();
CREATE TRIGGER no_stray_delete BEFORE DELETE ON sessions
    FOR EACH ROW EXECUTE FUNCTION refuse_stray_delete();
