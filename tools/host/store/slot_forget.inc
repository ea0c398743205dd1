/* Who asked and where is NULL for the operator. Once `state` is 'erased', it names nobody. */
"CREATE TABLE forgettings (seq INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL,"
" at_ms INTEGER NOT NULL, account TEXT, of_chat TEXT, of_sender TEXT, chat TEXT, thread TEXT,"
" is_group INTEGER, sender TEXT, message_id TEXT, failure TEXT);"
"CREATE TABLE forgotten_messages (digest TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID;"
