"""From each released project format to the next. No other module knows the older tables.

The models in a project's versions stay as they were stored. Each has a format of its own, and is
migrated as it is read.
"""

from napari_ending.core.project.database import Database
from napari_ending.core.runtime.files import replacing

# A fully labelled region of format 1 spoke for whichever classes had labels.
_FROM_FORMAT_1 = """
ALTER TABLE regions RENAME TO old_regions;
CREATE TABLE regions (
    serial INTEGER PRIMARY KEY, id INTEGER NOT NULL UNIQUE,
    image INTEGER NOT NULL REFERENCES images, name TEXT NOT NULL, wkb BLOB NOT NULL,
    class_ids TEXT NOT NULL, deleted INTEGER NOT NULL DEFAULT 0
);
INSERT INTO regions (id, image, name, wkb, class_ids)
SELECT abs(random() / 2) + 1, image, name, wkb, CASE name WHEN 'fully labelled' THEN (
    SELECT json_group_array(DISTINCT class) FROM labels WHERE deleted = 0 AND class > 2
) ELSE '[]' END FROM old_regions ORDER BY rowid;
DROP TABLE old_regions;
CREATE TABLE reference_nuclei (digest TEXT PRIMARY KEY, tensors BLOB NOT NULL);
ALTER TABLE versions ADD COLUMN reference TEXT REFERENCES reference_nuclei;
ALTER TABLE versions RENAME COLUMN fates TO redirects;
INSERT INTO settings VALUES ('project', hex(randomblob(16)));
PRAGMA user_version = 2
"""

_MIGRATIONS = {1: _FROM_FORMAT_1}


def migrate(database: Database) -> None:
    """Bring a project to the present format, after copying its file as it is.

    Each migration is one transaction, so a killed process leaves the project in a whole format.
    """
    while (version := database.value("PRAGMA user_version")) in _MIGRATIONS:
        with replacing(database.folder / f"project.format-{version}.sqlite") as scratch:
            database.copy_to(scratch)
        database.run(_MIGRATIONS[version])
