/* Times are seconds since the epoch. tools/bot/schedules/table.h describes the columns. */
"CREATE TABLE schedules (number INTEGER PRIMARY KEY AUTOINCREMENT, launcher TEXT NOT NULL,"
" account TEXT NOT NULL, chat TEXT NOT NULL, thread TEXT, is_group INTEGER NOT NULL,"
" sender TEXT NOT NULL, sender_name TEXT, asked_in TEXT, task TEXT NOT NULL, zone TEXT NOT NULL,"
" rule TEXT, start INTEGER NOT NULL, due INTEGER NOT NULL, last_due INTEGER, moved_at INTEGER,"
" depth INTEGER NOT NULL, is_paused INTEGER NOT NULL DEFAULT 0);"
"CREATE INDEX schedules_of_chat ON schedules (account, chat);"
"CREATE INDEX schedules_due ON schedules (due);"
