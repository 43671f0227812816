-- Run as the owner of the tables, once the roles tole_writer and tole_auditor exist.

-- Writes sessions, and can neither change nor delete an entry.
GRANT SELECT ON ALL TABLES IN SCHEMA public TO tole_writer;
GRANT INSERT ON sessions, entries, blobs TO tole_writer;
GRANT UPDATE (name, title, workspace, state, created_at, updated_at, seq, hash, inherited_before,
    damage, registers, epoch) ON sessions TO tole_writer;

-- Reads and verifies everything, and changes nothing.
GRANT SELECT ON ALL TABLES IN SCHEMA public TO tole_auditor;
