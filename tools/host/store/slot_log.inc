"CREATE TABLE person_names (account TEXT, sender TEXT NOT NULL, name TEXT);"
"CREATE UNIQUE INDEX person_names_ids ON person_names (ifnull(account, ''), sender);"
/* `sender` is the person of a private chat, and `name` a group's. */
"CREATE TABLE chat_names (account TEXT, chat TEXT NOT NULL, is_group INTEGER NOT NULL,"
" sender TEXT, name TEXT);"
"CREATE UNIQUE INDEX chat_names_ids ON chat_names (ifnull(account, ''), chat, is_group);"
