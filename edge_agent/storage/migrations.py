"""The store's tables, and how those of an earlier format become them.

The format is SQLite's `user_version`. A migration is one transaction, so a kill or a full disk leaves the
old format whole. It rewrites no readings and no steps, so it takes a few pages of a store of any size.
A reader that may not write sees an old store through temporary views instead.

A place is whatever has sensors under a name of its own, such as a zone. Times are Unix seconds.
"""

import sqlite3

FORMAT = 2
_FORMAT_1_CHANNELS = (
    "temperature,humidity,co2,pm25,pm10,passengers,occupancy,outdoor_temperature,outdoor_humidity,"
    "outdoor_pm25,heating_setpoint,cooling_setpoint,ventilation,power_kw"
)
_SINCE_FORMAT_1 = """
-- The station's own values: epoch, witness_ctime and commanded_at.
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE states (place TEXT PRIMARY KEY, issued_at INTEGER, control TEXT, live BLOB);
CREATE TABLE readings (place TEXT, time_us INTEGER, source INTEGER, serial INTEGER, content BLOB,
    hold_s INTEGER, PRIMARY KEY (place, time_us, source, serial, content)) WITHOUT ROWID;
CREATE TABLE totals (source INTEGER PRIMARY KEY, time REAL, count REAL);
CREATE TABLE open_steps (place TEXT, time INTEGER, PRIMARY KEY (place, time)) WITHOUT ROWID;
-- `channels` holds a little-endian float64 for each name of the step's layout.
CREATE TABLE steps (place TEXT, time INTEGER, channels BLOB, layout INTEGER,
    PRIMARY KEY (place, time)) WITHOUT ROWID;
-- `sent_at` is null if the clock was in doubt.
CREATE TABLE commands (place TEXT, sequence INTEGER, model TEXT, content BLOB, sent_at INTEGER,
    PRIMARY KEY (place, sequence)) WITHOUT ROWID;
CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, worth INTEGER, points INTEGER, lines BLOB);
CREATE INDEX outbox_by_worth ON outbox (worth, id, points);
CREATE TABLE set_aside (id INTEGER PRIMARY KEY, time REAL, place TEXT, cause TEXT, origin TEXT, content BLOB);
"""
_SINCE_FORMAT_2 = """
-- `names` lists channels, with commas between them.
CREATE TABLE layouts (id INTEGER PRIMARY KEY, names TEXT UNIQUE);
-- In the order of their use. `until` is null for the length in use now.
CREATE TABLE step_lengths (id INTEGER PRIMARY KEY, place TEXT, until INTEGER, seconds INTEGER);
CREATE TABLE sources (source INTEGER PRIMARY KEY, memory BLOB);
CREATE TABLE pruned_readings (place TEXT PRIMARY KEY, until INTEGER) WITHOUT ROWID;
-- The place is empty for what the station as a whole has dropped.
CREATE TABLE drops (place TEXT, cause TEXT, count INTEGER, PRIMARY KEY (place, cause)) WITHOUT ROWID;
CREATE TABLE subscriptions (session TEXT, filter TEXT, PRIMARY KEY (session, filter)) WITHOUT ROWID;
-- `content` is the JSON of a `DecisionRecord`.
CREATE TABLE decisions (place TEXT, time INTEGER, content TEXT, PRIMARY KEY (place, time));
-- `content` is the JSON of a `Trial`. `start` is that of a trial day.
CREATE TABLE trials (id INTEGER PRIMARY KEY, content TEXT);
CREATE TABLE trial_days (system TEXT, start INTEGER, conduct TEXT, seconds INTEGER,
    PRIMARY KEY (system, start, conduct)) WITHOUT ROWID;
-- What the weather and price feeds have sent. A null `value` marks a gap.
CREATE TABLE outlook_series (id INTEGER PRIMARY KEY, feed TEXT, name TEXT, source TEXT, held INTEGER,
    changed_at REAL);
CREATE TABLE outlook_points (series INTEGER, time INTEGER, value REAL,
    PRIMARY KEY (series, time)) WITHOUT ROWID;
"""
_NEW_STORE = f"""{_SINCE_FORMAT_1} {_SINCE_FORMAT_2}
INSERT INTO facts VALUES ('epoch', lower(hex(randomblob(6))));
"""
_FROM_FORMAT_1 = f"""{_SINCE_FORMAT_2}
ALTER TABLE states RENAME zone TO place;
ALTER TABLE readings RENAME zone TO place;
ALTER TABLE open_steps RENAME zone TO place;
ALTER TABLE steps RENAME zone TO place;
ALTER TABLE commands RENAME zone TO place;
ALTER TABLE set_aside RENAME zone TO place;
ALTER TABLE commands ADD sent_at INTEGER;
ALTER TABLE steps ADD layout INTEGER DEFAULT 1;
INSERT INTO layouts VALUES (1, '{_FORMAT_1_CHANNELS}');
INSERT INTO pruned_readings SELECT substr(name, length('pruned:') + 1), value FROM facts
    WHERE name GLOB 'pruned:*';
INSERT INTO drops SELECT substr(name, length('drops:') + 1), counts.key, counts.value
    FROM facts, json_each(facts.value) AS counts WHERE name GLOB 'drops:*';
DELETE FROM facts WHERE name != 'epoch';
"""
# Only what reading a history needs. A temporary name hides the table of that name.
_VIEWS_OF_FORMAT_1 = (
    "steps AS SELECT zone AS place, time, channels, 1 AS layout FROM main.steps",
    "states AS SELECT zone AS place, issued_at, control, live FROM main.states",
    f"layouts AS SELECT 1 AS id, '{_FORMAT_1_CHANNELS}' AS names",
    "step_lengths (id, place, until, seconds) AS SELECT 0, '', 0, 0 WHERE false",
)


def format_of(connection: sqlite3.Connection) -> int:
    """0 for an empty file."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate(connection: sqlite3.Connection, old_format: int) -> None:
    script = {0: _NEW_STORE, 1: _FROM_FORMAT_1}[old_format]
    connection.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {FORMAT}; COMMIT")


def view_as_current(connection: sqlite3.Connection) -> None:
    """Call this inside the reader's transaction, since the daemon may migrate the store between two."""
    if format_of(connection) == 1:
        for view in _VIEWS_OF_FORMAT_1:
            connection.execute(f"CREATE TEMP VIEW {view}")
