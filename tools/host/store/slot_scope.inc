/* The names and ids are digests. `only_chat` and `only_sender` are NULL after a second one. */
"CREATE TABLE box_owners (box TEXT PRIMARY KEY, only_chat TEXT, only_sender TEXT,"
" for_chat INTEGER NOT NULL, for_person INTEGER NOT NULL, last_holder TEXT) WITHOUT ROWID;"
