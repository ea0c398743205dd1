    /* A job whose end a chat is to be told of. `message_seq` is the inbox's, of the turn that began
     * it. */
    "CREATE TABLE jobs (id TEXT PRIMARY KEY, launcher TEXT NOT NULL, account TEXT,"
    " chat TEXT NOT NULL, sender TEXT NOT NULL, holder TEXT NOT NULL, message_seq INTEGER,"
    " facts TEXT NOT NULL);"
