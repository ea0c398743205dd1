"CREATE TABLE person_names (account TEXT, sender TEXT NOT NULL, name TEXT);"
"CREATE UNIQUE INDEX person_names_ids ON person_names (ifnull(account, ''), sender);"
/* `sender` is the person of a private chat, and `name` a group's. */
"CREATE TABLE chat_names (account TEXT, chat TEXT NOT NULL, is_group INTEGER NOT NULL,"
" sender TEXT, name TEXT);"
"CREATE UNIQUE INDEX chat_names_ids ON chat_names (ifnull(account, ''), chat, is_group);"
/* `seq` rises by each line's `bytes`. `entry` and `result` are JSON. */
"CREATE TABLE log (seq INTEGER PRIMARY KEY, at_ms INTEGER NOT NULL, account TEXT,"
" chat TEXT NOT NULL, is_group INTEGER NOT NULL, launcher TEXT NOT NULL, sender TEXT,"
" run_id TEXT, job TEXT, bytes INTEGER NOT NULL, ended_at_ms INTEGER, result TEXT,"
" entry TEXT NOT NULL);"
"CREATE INDEX log_of_chat ON log (chat, account, seq, bytes);"
