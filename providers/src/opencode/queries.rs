//! What we ask of the database, in the tables of OpenCode 1 and of OpenCode 2. `?1` is a session, and `?2` a time.

pub(super) struct Queries {
    /// For each session: its id, title, folder, model, last change, whether it is empty, and agent. The query ends in
    /// its `WHERE` clause, so that more conditions can be appended.
    pub sessions: &'static str,
    pub last_agent: &'static str,
    /// The time and the first characters of each prompt since `?2`.
    pub prompts: &'static str,
    /// Newest first: whether it is a prompt, its text, its time, whether it joined an unfinished turn, and the tool if
    /// it is a call. The text of a call is its arguments.
    pub latest_texts: &'static str,
    /// The error, or null, that ended the turn for the prompt stored at `?2`. There is no row while that turn runs.
    pub first_ending: &'static str,
}

pub(super) const ONE: Queries = Queries {
    sessions: "
        SELECT id, title, directory, model, time_updated,
            NOT EXISTS (SELECT 1 FROM message WHERE session_id = session.id), agent
        FROM session WHERE time_archived IS NULL",
    last_agent: "
        SELECT data ->> 'agent' FROM message WHERE session_id = ?1 AND data ->> 'role' = 'user'
        ORDER BY time_created DESC LIMIT 1",
    prompts: "
        SELECT message.time_created, substr(part.data ->> 'text', 1, 80)
        FROM message CROSS JOIN part ON part.message_id = message.id
        WHERE message.session_id = ?1 AND message.time_created >= ?2
            AND message.data ->> 'role' = 'user' AND part.data ->> 'type' = 'text'",
    // A command such as `/review`, or a picture, is a prompt of the user's that has no text.
    latest_texts: "
        SELECT message.data ->> 'role' = 'user',
            coalesce(part.data ->> 'text', part.data ->> '$.state.input',
                iif(message.data ->> 'role' = 'user', part.data ->> 'type', NULL)) AS words,
            message.time_created,
            (SELECT coalesce(before.data ->> '$.time.completed' > message.time_created, 1) OR before.data ->> 'finish' IS 'tool-calls'
                FROM message before
                WHERE before.session_id = ?1 AND before.time_created < message.time_created
                ORDER BY before.time_created DESC LIMIT 1) IS 1,
            part.data ->> 'tool'
        FROM message CROSS JOIN part ON part.message_id = message.id
        WHERE message.session_id = ?1 AND part.data ->> 'type' IN ('text', 'tool', 'subtask', 'file')
            AND part.data ->> 'synthetic' IS NOT 1
            AND message.data ->> 'summary' IS NOT 1 AND words != ''
        ORDER BY message.time_created DESC, part.id DESC",
    // Prompts that were queued together get one answer, which names the last of them as its parent.
    first_ending: "
        SELECT answer.data ->> 'error'
        FROM message answer CROSS JOIN message prompt ON prompt.id = answer.data ->> 'parentID'
        WHERE answer.session_id = ?1 AND answer.time_created >= ?2 AND prompt.time_created >= ?2
            AND (answer.data ->> 'error' IS NOT NULL
                OR answer.data ->> 'finish' NOT IN ('tool-calls', 'unknown') AND answer.data ->> 'summary' IS NOT 1)
        ORDER BY answer.time_created LIMIT 1",
};

pub(super) const TWO: Queries = Queries {
    sessions: "
        SELECT id, title, directory, model, time_updated,
            NOT EXISTS (SELECT 1 FROM session_message WHERE session_id = session_v2.id), agent
        FROM session_v2 WHERE time_archived IS NULL",
    last_agent: "
        SELECT data ->> 'agent' FROM session_message WHERE session_id = ?1 AND type = 'assistant'
        ORDER BY seq DESC LIMIT 1",
    // A prompt waits in the inbox, which outlives the process, until a turn takes it.
    prompts: "
        SELECT time_created, substr(payload ->> 'text', 1, 80) FROM session_inbox
        WHERE session_id = ?1 AND time_created >= ?2 AND type = 'user'
        UNION ALL
        SELECT time_created, substr(data ->> 'text', 1, 80) FROM session_message
        WHERE session_id = ?1 AND time_created >= ?2 AND type = 'user'",
    // An `idle` row ends each turn. Turns copied from OpenCode 1 have none, and are recognised by a final answer
    // without `time.streamed`.
    latest_texts: "
        SELECT message.type = 'user',
            coalesce(nullif(message.data ->> 'text', ''), part.value ->> 'text', part.value ->> '$.state.input',
                nullif(message.type, 'assistant')) AS words,
            message.time_created,
            (SELECT before.type != 'idle'
                    AND (before.data ->> 'finish' IS NOT 'stop' OR before.data ->> '$.time.streamed' IS NOT NULL)
                FROM session_message before
                WHERE before.session_id = ?1 AND before.seq < message.seq
                    AND before.type IN ('user', 'assistant', 'idle')
                ORDER BY before.seq DESC LIMIT 1) IS 1,
            part.value ->> 'name'
        FROM session_message message
            LEFT JOIN json_each(message.data, '$.content') part ON part.value ->> 'type' IN ('text', 'tool')
        WHERE message.session_id = ?1 AND message.type IN ('user', 'assistant') AND words != ''
        ORDER BY message.seq DESC, part.key DESC",
    // A turn that succeeds just as the prompt enters the inbox has not read it, so a success counts only after a
    // prompt.
    first_ending: "
        SELECT coalesce(data ->> 'error', iif(data ->> 'outcome' = 'succeeded', NULL, json_object('type', data ->> 'outcome')))
        FROM session_message idle
        WHERE session_id = ?1 AND type = 'idle' AND time_created >= ?2
            AND (data ->> 'outcome' IS NOT 'succeeded' OR EXISTS (SELECT 1 FROM session_message
                WHERE session_id = ?1 AND type = 'user' AND time_created >= ?2 AND seq < idle.seq))
        ORDER BY seq LIMIT 1",
};
