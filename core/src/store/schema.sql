-- Format 2. docs/store.md describes it. Times are milliseconds since 1970.

CREATE TABLE store (
    -- Rises with every change. Places in queues and the order of results are read from it.
    clock INTEGER NOT NULL,
    -- These three tell the store from a copy of it.
    instance TEXT NOT NULL,
    stamp TEXT,
    path TEXT
);

CREATE TABLE messages (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    envelope TEXT NOT NULL,
    life TEXT NOT NULL,
    bytes INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    -- When its status came about, and when anything last happened to it.
    happened_at INTEGER NOT NULL,
    touched_at INTEGER NOT NULL,
    -- These repeat parts of the envelope and the life, for the indexes and for telling a damaged message's sender.
    sender TEXT NOT NULL,
    sender_provider TEXT,
    target TEXT NOT NULL,
    queue TEXT NOT NULL,
    came_from TEXT,
    parent TEXT,
    job TEXT,
    is_urgent INTEGER NOT NULL,
    phase TEXT NOT NULL,
    state TEXT NOT NULL,
    -- Whether its parent's receipt lists it as a reply.
    is_reply INTEGER NOT NULL DEFAULT 0,
    -- Its place in its queue, until it is done.
    position INTEGER,
    -- Its expiry, in the phases that an expiry ends.
    deadline INTEGER,
    -- The clock at its last revision, and the same while its origin has not acknowledged that.
    changed INTEGER NOT NULL,
    owed INTEGER
);
CREATE INDEX in_queue ON messages (queue, phase, position) WHERE position IS NOT NULL;
CREATE INDEX by_deadline ON messages (queue, deadline) WHERE deadline IS NOT NULL;
-- No worker stays for these two phases, so every command looks for those whose time is up.
CREATE INDEX lapsing ON messages (deadline) WHERE phase IN ('kept', 'delegated');
CREATE INDEX urgent ON messages (queue, position) WHERE is_urgent AND phase = 'waiting';
CREATE INDEX by_job ON messages (job) WHERE job IS NOT NULL;
CREATE INDEX by_short_id ON messages (substr(id, -8));
CREATE INDEX owed_results ON messages (came_from, owed) WHERE owed IS NOT NULL;
CREATE INDEX by_parent ON messages (parent) WHERE parent IS NOT NULL;
CREATE INDEX by_change ON messages (changed);
CREATE INDEX by_state ON messages (state);
CREATE INDEX by_sender ON messages (sender, state);
CREATE INDEX by_target ON messages (target, state);

-- Apart, so that a change of state does not write a long body again.
CREATE TABLE bodies (message INTEGER PRIMARY KEY, body TEXT NOT NULL);

-- The content of each is a file in the root, under its hash.
CREATE TABLE attachments (
    message INTEGER NOT NULL,
    place INTEGER NOT NULL,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    sha256 TEXT NOT NULL,
    is_executable INTEGER NOT NULL,
    -- The peer that its message came from.
    peer TEXT,
    PRIMARY KEY (message, place)
) WITHOUT ROWID;
CREATE INDEX by_content ON attachments (sha256);
CREATE INDEX by_origin ON attachments (peer, size) WHERE peer IS NOT NULL;

-- The content that a peer is known to have. It need not send that again, and cannot attach any other by its hash alone.
CREATE TABLE shared (
    sha256 TEXT NOT NULL,
    peer TEXT NOT NULL,
    -- What it counts against the peer's quota, and when the peer last named it.
    charge INTEGER NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (sha256, peer)
) WITHOUT ROWID;
CREATE INDEX by_peer ON shared (peer, charge);

-- The words of the bodies, by message number. It catches up when someone searches, so that it slows no send.
CREATE VIRTUAL TABLE words USING fts5 (tokens, content = '', contentless_delete = 1, tokenize = 'ascii');

CREATE TABLE events (
    message INTEGER NOT NULL,
    clock INTEGER NOT NULL,
    at INTEGER NOT NULL,
    -- JSON: what happened, with its status or reply.
    event TEXT NOT NULL,
    PRIMARY KEY (message, clock)
) WITHOUT ROWID;

CREATE TABLE queues (
    name TEXT PRIMARY KEY,
    messages INTEGER NOT NULL DEFAULT 0,
    bytes INTEGER NOT NULL DEFAULT 0,
    -- JSON, while it has work: when to look at it, and why it waits.
    due TEXT
) WITHOUT ROWID;
CREATE INDEX with_work ON queues (name) WHERE due IS NOT NULL;

-- Small facts about agents and peers. core/src/store/marks.rs lists their kinds.
CREATE TABLE marks (
    kind TEXT NOT NULL,
    owner TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (kind, owner, key)
) WITHOUT ROWID;

PRAGMA user_version = 2;
