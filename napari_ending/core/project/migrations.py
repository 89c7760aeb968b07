"""From each released project format to the next. No other module knows the older tables.

The models in a project's versions stay as they were stored. Each has a format of its own, and is
migrated as it is read.
"""

import json

import safetensors.numpy

from napari_ending.core.project.database import Database
from napari_ending.core.runtime.files import replacing

_TABLES_OF_FORMAT_2 = """
ALTER TABLE regions RENAME TO old_regions;
CREATE TABLE regions (
    serial INTEGER PRIMARY KEY, id INTEGER NOT NULL UNIQUE,
    image INTEGER NOT NULL REFERENCES images, name TEXT NOT NULL, wkb BLOB NOT NULL,
    class_ids TEXT NOT NULL, deleted INTEGER NOT NULL DEFAULT 0
);
INSERT INTO regions (id, image, name, wkb, class_ids)
SELECT abs(random() / 2) + 1, image, name, wkb, '[]' FROM old_regions ORDER BY rowid;
DROP TABLE old_regions;
CREATE TABLE reference_nuclei (digest TEXT PRIMARY KEY, tensors BLOB NOT NULL);
ALTER TABLE versions ADD COLUMN reference TEXT REFERENCES reference_nuclei;
ALTER TABLE labels ADD COLUMN file TEXT NOT NULL DEFAULT '';
ALTER TABLE versions RENAME COLUMN fates TO redirects;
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
INSERT INTO settings VALUES ('project', hex(randomblob(16)))
"""


def migrate(database: Database) -> None:
    """Bring a project to the present format, after copying its file as it is.

    Each migration is one transaction, so a killed process leaves the project in a whole format.
    """
    migrations = {1: _from_format_1}
    while (version := database.value("PRAGMA user_version")) in migrations:
        with replacing(database.folder / f"project.format-{version}.sqlite") as scratch:
            database.copy_to(scratch)
        with database.transaction():
            migrations[version](database)
            database.rows(f"PRAGMA user_version = {version + 1}")


def _from_format_1(database: Database) -> None:
    """A fully labelled region spoke for whichever taught classes had labels."""
    database.run(_TABLES_OF_FORMAT_2)
    ((class_ids, tensors),) = database.rows(
        "SELECT class_ids, tensors FROM versions WHERE number = ?", database.setting("version")
    )
    id_of_channel = [1, 2, *json.loads(class_ids)]  # The two reserved classes come first.
    base = {id_of_channel[c] for c in safetensors.numpy.load(tensors)["heads.first_channel"]}
    labelled = {row[0] for row in database.rows("SELECT class FROM labels WHERE deleted = 0")}
    database.rows(
        "UPDATE regions SET class_ids = ? WHERE name = 'fully labelled'",
        json.dumps(sorted(labelled - base)),
    )
