-- "tole" in ASCII.
PRAGMA application_id = 1953459301;

-- A session's head, and what a list shows of it. `state` is as if it had no writer.
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    name TEXT UNIQUE,
    title TEXT,
    workspace TEXT,
    state TEXT NOT NULL,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    seq INTEGER NOT NULL,
    hash TEXT NOT NULL,
    inherited_before INTEGER NOT NULL DEFAULT 0,
    damage TEXT
) STRICT, WITHOUT ROWID;

CREATE TABLE entries (
    session TEXT NOT NULL,
    seq INTEGER NOT NULL,
    id TEXT NOT NULL,
    parent TEXT,
    at TEXT NOT NULL,
    kind TEXT NOT NULL,
    payload TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (session, seq)
) STRICT;

-- A query uses this only if it repeats both conditions word for word.
CREATE INDEX entries_by_call ON entries (session, json_extract(payload, '$.call'), seq, kind)
WHERE kind IN ('approval', 'tool_started', 'tool_result') AND json_valid(payload);

CREATE TABLE registers (
    session TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (session, key)
) STRICT, WITHOUT ROWID;

CREATE TABLE blobs (
    session TEXT NOT NULL,
    digest TEXT NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (session, digest)
) STRICT;

CREATE TABLE removals (
    session TEXT NOT NULL,
    at TEXT NOT NULL,
    hash TEXT,
    moved_to TEXT
) STRICT;

CREATE TRIGGER entries_no_update BEFORE UPDATE ON entries
BEGIN SELECT RAISE(ABORT, 'an entry is never changed'); END;

-- INSERT OR REPLACE deletes a row without firing the delete trigger.
CREATE TRIGGER entries_no_replace BEFORE INSERT ON entries
WHEN EXISTS (SELECT 1 FROM entries WHERE session = new.session AND seq = new.seq)
    OR EXISTS (SELECT 1 FROM entries WHERE rowid = new.rowid)
BEGIN SELECT RAISE(ABORT, 'an entry is never replaced'); END;

CREATE TRIGGER entries_no_delete BEFORE DELETE ON entries
WHEN EXISTS (SELECT 1 FROM sessions WHERE id = old.session)
BEGIN SELECT RAISE(ABORT, 'an entry goes only with its whole session: use `tole rm`'); END;

CREATE TRIGGER sessions_no_delete BEFORE DELETE ON sessions
WHEN old.id IS NOT (SELECT session FROM removals ORDER BY rowid DESC LIMIT 1)
BEGIN SELECT RAISE(ABORT, 'a session goes only with a record of its removal: use `tole rm`'); END;

CREATE TRIGGER sessions_no_replace BEFORE INSERT ON sessions
WHEN EXISTS (SELECT 1 FROM sessions WHERE id = new.id OR name = new.name)
BEGIN SELECT RAISE(ABORT, 'a session is never replaced'); END;

CREATE TRIGGER sessions_no_takeover BEFORE UPDATE OF id, name ON sessions
WHEN new.id IS NOT old.id OR EXISTS (SELECT 1 FROM sessions WHERE name = new.name AND id != old.id)
BEGIN SELECT RAISE(ABORT, 'a session keeps its id, and cannot take a name that is in use'); END;

CREATE TRIGGER removals_no_replace BEFORE INSERT ON removals
WHEN EXISTS (SELECT 1 FROM removals WHERE rowid = new.rowid)
BEGIN SELECT RAISE(ABORT, 'a removal is never replaced'); END;

CREATE TRIGGER removals_no_update BEFORE UPDATE ON removals
BEGIN SELECT RAISE(ABORT, 'a removal is never changed'); END;

CREATE TRIGGER removals_no_delete BEFORE DELETE ON removals
BEGIN SELECT RAISE(ABORT, 'a removal is never deleted'); END;
