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
    outline BLOB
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
INSERT INTO settings VALUES ('project', hex(randomblob(16)));
PRAGMA user_version = {FORMAT_VERSION}
"""
