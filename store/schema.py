"""The store's tables, in SQLite's dialect, which `postgres` translates.

A store's version is the number of MIGRATIONS that it has had. A released migration is never
edited; a change is a new one at the end.
"""

MIGRATIONS = (
    """
    CREATE TABLE journal (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, key TEXT NOT NULL, entrance TEXT NOT NULL,
        queue_id TEXT, client TEXT, sender TEXT, recipients TEXT NOT NULL, author TEXT NOT NULL,
        subject TEXT NOT NULL, verdict TEXT NOT NULL, score REAL NOT NULL,
        threshold REAL NOT NULL, reasons TEXT NOT NULL, envelope TEXT NOT NULL, evidence TEXT
    );
    CREATE INDEX journal_by_time ON journal (time);
    CREATE INDEX journal_by_key ON journal (key);
    CREATE TABLE lessons (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, user TEXT NOT NULL,
        key TEXT NOT NULL, spam INTEGER NOT NULL, source TEXT NOT NULL, author TEXT NOT NULL,
        subject TEXT NOT NULL, score_before REAL NOT NULL, score_after REAL NOT NULL,
        envelope TEXT NOT NULL, evidence TEXT, features TEXT NOT NULL, vector BLOB NOT NULL,
        mail BLOB NOT NULL, UNIQUE (user, key)
    );
    CREATE TABLE samples (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, key TEXT NOT NULL UNIQUE,
        spam INTEGER NOT NULL, category TEXT NOT NULL, mail BLOB NOT NULL
    );
    CREATE TABLE caught (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, key TEXT NOT NULL, sender TEXT,
        recipients TEXT NOT NULL, subject TEXT NOT NULL, mail BLOB NOT NULL
    );
    CREATE TABLE correspondents (
        user TEXT NOT NULL, kind TEXT NOT NULL, value TEXT NOT NULL, time REAL NOT NULL,
        PRIMARY KEY (user, kind, value)
    ) WITHOUT ROWID;
    CREATE INDEX correspondents_by_time ON correspondents (time);
    CREATE TABLE imap_folders (
        user TEXT NOT NULL, host TEXT NOT NULL, folder TEXT NOT NULL, validity INTEGER NOT NULL,
        next_uid INTEGER NOT NULL, renumbered INTEGER NOT NULL, PRIMARY KEY (user, host, folder)
    ) WITHOUT ROWID;
    CREATE TABLE imap_messages (
        user TEXT NOT NULL, host TEXT NOT NULL, digest TEXT NOT NULL, key TEXT NOT NULL,
        state TEXT NOT NULL, validity INTEGER, uid INTEGER, PRIMARY KEY (user, host, digest)
    ) WITHOUT ROWID;
    CREATE INDEX imap_messages_by_key ON imap_messages (key);
    CREATE TABLE models (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, event TEXT NOT NULL, ham INTEGER NOT NULL,
        spam INTEGER NOT NULL, cost REAL, cost_before REAL, note TEXT NOT NULL,
        digest TEXT NOT NULL DEFAULT '', basis TEXT NOT NULL DEFAULT '',
        last_lesson INTEGER NOT NULL DEFAULT 0, from_scratch INTEGER NOT NULL DEFAULT 0
    )
    """,
    """
    ALTER TABLE journal ADD COLUMN node TEXT NOT NULL DEFAULT '';
    CREATE TABLE forgotten (
        user TEXT NOT NULL, key TEXT NOT NULL, time REAL NOT NULL, PRIMARY KEY (user, key)
    ) WITHOUT ROWID;
    CREATE TABLE published (
        id INTEGER PRIMARY KEY AUTOINCREMENT, checksum TEXT NOT NULL, file BLOB NOT NULL
    );
    CREATE TABLE nodes (
        name TEXT NOT NULL PRIMARY KEY, time REAL NOT NULL, journal_days INTEGER NOT NULL,
        status TEXT NOT NULL
    ) WITHOUT ROWID
    """,
    """
    ALTER TABLE samples ADD COLUMN mark TEXT NOT NULL DEFAULT '';
    CREATE TABLE filed (
        node TEXT NOT NULL, mark TEXT NOT NULL, PRIMARY KEY (node, mark)
    ) WITHOUT ROWID
    """,
    """
    CREATE TABLE effects (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        lesson INTEGER NOT NULL REFERENCES lessons ON DELETE CASCADE, basis INTEGER NOT NULL,
        owner TEXT NOT NULL, effect BLOB NOT NULL, UNIQUE (lesson, basis)
    );
    CREATE INDEX effects_by_owner ON effects (basis, owner, id);
    CREATE INDEX effects_by_lesson ON effects (basis, lesson, id);
    CREATE TABLE traffic (
        id INTEGER PRIMARY KEY, revision INTEGER NOT NULL, messages INTEGER NOT NULL,
        counts BLOB NOT NULL
    )
    """,
    """
    CREATE TABLE outgoing (
        user TEXT NOT NULL, time REAL NOT NULL, messages INTEGER NOT NULL, spam INTEGER NOT NULL,
        deferred INTEGER NOT NULL, PRIMARY KEY (user, time)
    ) WITHOUT ROWID
    """,
    """
    ALTER TABLE journal ADD COLUMN outcome TEXT NOT NULL DEFAULT '';
    ALTER TABLE journal ADD COLUMN message_id TEXT NOT NULL DEFAULT '';
    ALTER TABLE journal ADD COLUMN model TEXT NOT NULL DEFAULT '';
    ALTER TABLE journal ADD COLUMN next_queue_id TEXT NOT NULL DEFAULT '';
    ALTER TABLE journal ADD COLUMN forced TEXT NOT NULL DEFAULT '';
    ALTER TABLE journal ADD COLUMN superseded INTEGER NOT NULL DEFAULT 0
    """,
    """
    CREATE TABLE traces (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        entry INTEGER NOT NULL UNIQUE REFERENCES journal ON DELETE CASCADE, trace BLOB NOT NULL
    );
    ALTER TABLE lessons ADD COLUMN likeness BLOB
    """,
    """
    CREATE TABLE owned_samples (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, key TEXT NOT NULL, spam INTEGER NOT NULL,
        category TEXT NOT NULL, mail BLOB NOT NULL, mark TEXT NOT NULL DEFAULT '',
        owner TEXT NOT NULL DEFAULT '', UNIQUE (key, owner)
    );
    INSERT INTO owned_samples (id, time, key, spam, category, mail, mark)
        SELECT id, time, key, spam, category, mail, mark FROM samples;
    DROP TABLE samples;
    ALTER TABLE owned_samples RENAME TO samples;
    DELETE FROM filed
    """,
    """
    CREATE TABLE copies (
        key TEXT NOT NULL, queue_id TEXT NOT NULL, mailbox TEXT NOT NULL, time REAL NOT NULL,
        ways TEXT NOT NULL, outcome TEXT NOT NULL, verdict TEXT NOT NULL, score REAL NOT NULL,
        threshold REAL NOT NULL, forced TEXT NOT NULL, reasons TEXT NOT NULL,
        PRIMARY KEY (key, queue_id, mailbox)
    ) WITHOUT ROWID;
    CREATE INDEX copies_by_time ON copies (time);
    CREATE TABLE aliases (
        address TEXT NOT NULL, mailbox TEXT NOT NULL, since REAL NOT NULL, time REAL NOT NULL,
        PRIMARY KEY (address, mailbox)
    ) WITHOUT ROWID;
    ALTER TABLE journal ADD COLUMN address TEXT NOT NULL DEFAULT '';
    ALTER TABLE journal ADD COLUMN likeness BLOB;
    CREATE INDEX journal_by_address ON journal (address, id);
    ALTER TABLE samples ADD COLUMN address TEXT NOT NULL DEFAULT '';
    CREATE INDEX samples_by_address ON samples (address);
    ALTER TABLE lessons ADD COLUMN address TEXT NOT NULL DEFAULT '';
    ALTER TABLE lessons ADD COLUMN caveat TEXT NOT NULL DEFAULT '';
    ALTER TABLE lessons ADD COLUMN replaced BLOB;
    ALTER TABLE lessons ADD COLUMN spares_sender INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX lessons_by_address ON lessons (address);
    CREATE INDEX lessons_that_spare ON lessons (spares_sender, key);
    CREATE INDEX correspondents_by_value ON correspondents (value)
    """,
    """
    ALTER TABLE lessons ADD COLUMN quiet INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE lessons ADD COLUMN wave INTEGER DEFAULT 0;
    CREATE INDEX lessons_by_wave ON lessons (wave);
    CREATE INDEX lessons_by_key ON lessons (key);
    CREATE TABLE incidents (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, kind TEXT NOT NULL,
        name TEXT NOT NULL, messages INTEGER NOT NULL DEFAULT 0, until REAL NOT NULL DEFAULT 0,
        undone INTEGER NOT NULL DEFAULT 0, alerted INTEGER NOT NULL DEFAULT 0,
        task TEXT NOT NULL DEFAULT '', due REAL NOT NULL DEFAULT 0, node TEXT,
        tries INTEGER NOT NULL DEFAULT 0, fault TEXT NOT NULL DEFAULT ''
    );
    CREATE TABLE recalled (
        user TEXT NOT NULL, guid TEXT NOT NULL, incident INTEGER NOT NULL, time REAL NOT NULL,
        mailbox TEXT NOT NULL, key TEXT NOT NULL, state TEXT NOT NULL, PRIMARY KEY (user, guid)
    ) WITHOUT ROWID;
    CREATE INDEX recalled_by_incident ON recalled (incident, state);
    CREATE TABLE acquaintances (
        mailbox TEXT NOT NULL, domain TEXT NOT NULL, time REAL NOT NULL, sent REAL NOT NULL,
        origin TEXT NOT NULL, known INTEGER NOT NULL, PRIMARY KEY (mailbox, domain)
    ) WITHOUT ROWID;
    CREATE INDEX acquaintances_by_date ON acquaintances (mailbox, sent);
    CREATE INDEX outgoing_deferred ON outgoing (deferred, time);
    CREATE TABLE secret (id INTEGER PRIMARY KEY, value BLOB NOT NULL)
    """,
    """
    CREATE TABLE people (
        user TEXT NOT NULL PRIMARY KEY, digest TEXT NOT NULL DEFAULT '',
        language TEXT NOT NULL DEFAULT '', digested REAL NOT NULL DEFAULT 0,
        digest_sent REAL NOT NULL DEFAULT 0, link_sent REAL NOT NULL DEFAULT 0
    ) WITHOUT ROWID;
    CREATE TABLE entries (
        user TEXT NOT NULL, entry TEXT NOT NULL, list TEXT NOT NULL, time REAL NOT NULL,
        PRIMARY KEY (user, entry)
    ) WITHOUT ROWID;
    ALTER TABLE journal ADD COLUMN banned INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE copies ADD COLUMN banned INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX copies_by_mailbox ON copies (mailbox, time)
    """,
    """
    CREATE TABLE addressees (
        user TEXT NOT NULL, address TEXT NOT NULL, time REAL NOT NULL, since REAL,
        spammed REAL NOT NULL, PRIMARY KEY (user, address)
    ) WITHOUT ROWID;
    CREATE INDEX addressees_by_time ON addressees (user, time);
    CREATE TABLE submissions (
        user TEXT NOT NULL, id TEXT NOT NULL, time REAL NOT NULL, weight REAL NOT NULL,
        likeness BLOB, gone INTEGER NOT NULL, PRIMARY KEY (user, id)
    ) WITHOUT ROWID;
    CREATE INDEX submissions_by_time ON submissions (user, time)
    """,
)

_KEYS = {
    "acquaintances": ("mailbox", "domain"),
    "addressees": ("user", "address"),
    "aliases": ("address", "mailbox"),
    "copies": ("key", "queue_id", "mailbox"),
    "correspondents": ("user", "kind", "value"),
    "entries": ("user", "entry"),
    "filed": ("node", "mark"),
    "forgotten": ("user", "key"),
    "imap_folders": ("user", "host", "folder"),
    "imap_messages": ("user", "host", "digest"),
    "outgoing": ("user", "time"),
    "people": ("user",),
    "recalled": ("user", "guid"),
    "submissions": ("user", "id"),
}


def key_of(table: str) -> tuple[str, ...]:
    """The columns that tell a row from the others."""
    return _KEYS.get(table, ("id",))
