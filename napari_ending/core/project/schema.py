"""The tables of `project.sqlite` in the present format."""

FORMAT_VERSION = 2

SCHEMA = f"""
CREATE TABLE settings (key TEXT PRIMARY KEY, value);
CREATE TABLE images (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, digest TEXT NOT NULL UNIQUE,
    path TEXT, relative_path TEXT, mpp REAL, removed INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT NOT NULL, colour TEXT NOT NULL);
CREATE TABLE labels (
    serial INTEGER PRIMARY KEY, id INTEGER NOT NULL UNIQUE,
    image INTEGER NOT NULL REFERENCES images, class INTEGER NOT NULL REFERENCES classes,
    x REAL NOT NULL, y REAL NOT NULL, source INTEGER NOT NULL, deleted INTEGER NOT NULL DEFAULT 0,
    outline BLOB, file TEXT NOT NULL DEFAULT ''
);
CREATE INDEX labels_by_image ON labels (deleted, image, class, id);
CREATE INDEX labels_by_place ON labels (deleted, image, x, y, source, id);
CREATE TABLE regions (
    serial INTEGER PRIMARY KEY, id INTEGER NOT NULL UNIQUE,
    image INTEGER NOT NULL REFERENCES images, name TEXT NOT NULL, wkb BLOB NOT NULL,
    class_ids TEXT NOT NULL, deleted INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE networks (fingerprint TEXT PRIMARY KEY, tensors BLOB NOT NULL);
CREATE TABLE reference_nuclei (digest TEXT PRIMARY KEY, tensors BLOB NOT NULL);
CREATE TABLE versions (
    number INTEGER PRIMARY KEY, parent INTEGER REFERENCES versions, created TEXT NOT NULL,
    summary TEXT NOT NULL, status TEXT NOT NULL, class_ids TEXT NOT NULL, redirects TEXT NOT NULL,
    labels_digest TEXT NOT NULL, spot_check TEXT NOT NULL DEFAULT '', header TEXT NOT NULL,
    network TEXT NOT NULL REFERENCES networks, tensors BLOB NOT NULL,
    reference TEXT REFERENCES reference_nuclei
);
CREATE TABLE cases (
    image INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    name TEXT NOT NULL, group_name TEXT NOT NULL
);
CREATE TABLE checks (
    id INTEGER PRIMARY KEY, version INTEGER NOT NULL REFERENCES versions,
    class INTEGER NOT NULL REFERENCES classes, created TEXT NOT NULL, asked INTEGER NOT NULL,
    released INTEGER NOT NULL DEFAULT 0, scopes TEXT NOT NULL, sample BLOB NOT NULL
);
CREATE TABLE check_answers (
    check_id INTEGER NOT NULL REFERENCES checks, position INTEGER NOT NULL,
    class INTEGER NOT NULL REFERENCES classes, PRIMARY KEY (check_id, position)
);
CREATE TABLE check_opinions (
    check_id INTEGER NOT NULL REFERENCES checks,
    version INTEGER NOT NULL REFERENCES versions ON DELETE CASCADE,
    opinion BLOB NOT NULL, PRIMARY KEY (check_id, version)
);
INSERT INTO settings VALUES ('project', hex(randomblob(16)));
PRAGMA user_version = {FORMAT_VERSION}
"""
