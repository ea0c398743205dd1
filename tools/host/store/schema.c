/* The chat database's tables, in each of its formats. */
#include "tools/host/store/schema.h"

#include "system/signals.h"

#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/file.h>

static const char *const steps[] = {
    "CREATE TABLE history (conversation TEXT NOT NULL, seq INTEGER NOT NULL,"
    " event_id TEXT NOT NULL, message TEXT NOT NULL, created_at INTEGER NOT NULL,"
    " PRIMARY KEY (conversation, seq));"
    "CREATE TABLE state (owner TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,"
    " PRIMARY KEY (owner, key));"
    "CREATE TABLE deliveries (id TEXT PRIMARY KEY, chat TEXT NOT NULL, run_id TEXT NOT NULL,"
    " name TEXT NOT NULL, type TEXT NOT NULL, size INTEGER NOT NULL, sha256 TEXT NOT NULL,"
    " spool TEXT NOT NULL, folder TEXT NOT NULL, staged_as TEXT,"
    " stagings INTEGER NOT NULL DEFAULT 0)",

    "CREATE TABLE chats (launcher TEXT PRIMARY KEY, conversations INTEGER NOT NULL);"
    "CREATE TABLE turns (seq INTEGER PRIMARY KEY, run_id TEXT NOT NULL, launcher TEXT NOT NULL,"
    " conversation TEXT NOT NULL, sender TEXT NOT NULL, ended_at INTEGER NOT NULL,"
    " status TEXT NOT NULL, reuse_key TEXT, calls INTEGER NOT NULL,"
    " unreported_calls INTEGER NOT NULL, input_tokens INTEGER NOT NULL,"
    " cached_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,"
    " reasoning_tokens INTEGER NOT NULL);"
    "CREATE INDEX turns_of_chat ON turns (launcher, seq)",

    /* `account` is NULL for the local one. `holder` is the claim of the host that has the row. */
    "CREATE TABLE accounts (name TEXT PRIMARY KEY, cursor TEXT NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE inbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, launcher TEXT NOT NULL,"
    " account TEXT, chat TEXT NOT NULL, thread TEXT, is_group INTEGER NOT NULL,"
    " holder TEXT NOT NULL, message_id TEXT, received_at_ms INTEGER NOT NULL,"
    " state TEXT NOT NULL, message TEXT);"
    "CREATE UNIQUE INDEX inbox_ids ON inbox (launcher, message_id) WHERE message_id NOT NULL;"
    "CREATE INDEX inbox_open ON inbox (launcher) WHERE state <> 'done';"
    "CREATE INDEX inbox_done ON inbox (received_at_ms) WHERE state = 'done';"
    "CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL,"
    " launcher TEXT NOT NULL, account TEXT, chat TEXT NOT NULL, thread TEXT,"
    " is_group INTEGER NOT NULL, holder TEXT NOT NULL, run_id TEXT, kind TEXT NOT NULL,"
    " asker TEXT, reply_to TEXT, made_at_ms INTEGER NOT NULL, tries INTEGER NOT NULL DEFAULT 0,"
    " retry_at_ms INTEGER NOT NULL DEFAULT 0, text TEXT, replaces TEXT, name TEXT, type TEXT,"
    " size INTEGER, sha256 TEXT, spool TEXT, folder TEXT, staged_as TEXT,"
    " stagings INTEGER NOT NULL DEFAULT 0);"
    "CREATE INDEX outbox_of_chat ON outbox (launcher, seq);"
    "INSERT INTO outbox (id, launcher, chat, is_group, holder, run_id, kind, made_at_ms, name,"
    " type, size, sha256, spool, folder, staged_as, stagings)"
    " SELECT id, 'person_' || chat, chat, 0, run_id, run_id, 'file', strftime('%s') * 1000, name,"
    " type, size, sha256, spool, folder, staged_as, stagings FROM deliveries ORDER BY rowid;"
    "DROP TABLE deliveries",

    "ALTER TABLE outbox ADD COLUMN markup TEXT;"
    "ALTER TABLE outbox ADD COLUMN max_text INTEGER;"
    "CREATE TABLE unreadable (launcher TEXT PRIMARY KEY, words TEXT NOT NULL,"
    " told_at_ms INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE talk (seq INTEGER PRIMARY KEY AUTOINCREMENT, launcher TEXT NOT NULL,"
    " account TEXT NOT NULL, chat TEXT NOT NULL, message_id TEXT, at_ms INTEGER NOT NULL,"
    " kind TEXT NOT NULL, state TEXT NOT NULL, sender TEXT, sender_name TEXT, album TEXT,"
    " reply_to TEXT, text TEXT NOT NULL, file TEXT);"
    "CREATE INDEX talk_of_chat ON talk (launcher, kind);"
    "CREATE INDEX talk_of_sender ON talk (launcher, sender);"
    "CREATE INDEX talk_ids ON talk (account, chat, message_id);"
    "CREATE INDEX talk_ages ON talk (at_ms);"
    "CREATE TABLE unsent (seq INTEGER PRIMARY KEY AUTOINCREMENT, launcher TEXT NOT NULL,"
    " at_ms INTEGER NOT NULL, text TEXT NOT NULL);"
    "CREATE INDEX unsent_of_chat ON unsent (launcher);"
    "CREATE TABLE access (account TEXT NOT NULL, id TEXT NOT NULL, standing TEXT NOT NULL,"
    " name TEXT, welcome_in TEXT, PRIMARY KEY (account, id)) WITHOUT ROWID;"
    "CREATE TABLE strangers (account TEXT NOT NULL, id TEXT NOT NULL, name TEXT,"
    " code TEXT NOT NULL, came_at_ms INTEGER NOT NULL, told_in TEXT,"
    " tellings INTEGER NOT NULL DEFAULT 0, joins INTEGER NOT NULL DEFAULT 0,"
    " PRIMARY KEY (account, id)) WITHOUT ROWID;"
    "CREATE TABLE moves (account TEXT NOT NULL, first_id TEXT NOT NULL, later_id TEXT NOT NULL,"
    " UNIQUE (account, later_id))",

    /* Who asked and where is NULL for the operator. Once `state` is 'erased', it names nobody. */
    "CREATE TABLE forgettings (seq INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL,"
    " at_ms INTEGER NOT NULL, account TEXT, of_chat TEXT, of_sender TEXT, chat TEXT, thread TEXT,"
    " is_group INTEGER, sender TEXT, message_id TEXT, failure TEXT);"
    "CREATE TABLE forgotten_messages (digest TEXT PRIMARY KEY, at_ms INTEGER NOT NULL)"
    " WITHOUT ROWID;"
    /* A job whose end a chat is to be told of. `message_seq` is the inbox's, of the turn that began
     * it. */
    "CREATE TABLE jobs (id TEXT PRIMARY KEY, launcher TEXT NOT NULL, account TEXT,"
    " chat TEXT NOT NULL, sender TEXT NOT NULL, holder TEXT NOT NULL, message_seq INTEGER,"
    " facts TEXT NOT NULL);"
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
    /* Times are seconds since the epoch. tools/bot/schedules/table.h describes the columns. */
    "CREATE TABLE schedules (number INTEGER PRIMARY KEY AUTOINCREMENT, launcher TEXT NOT NULL,"
    " account TEXT NOT NULL, chat TEXT NOT NULL, thread TEXT, is_group INTEGER NOT NULL,"
    " sender TEXT NOT NULL, sender_name TEXT, asked_in TEXT, task TEXT NOT NULL,"
    " zone TEXT NOT NULL, rule TEXT, start INTEGER NOT NULL, due INTEGER NOT NULL,"
    " last_due INTEGER, moved_at INTEGER, depth INTEGER NOT NULL,"
    " is_paused INTEGER NOT NULL DEFAULT 0);"
    "CREATE INDEX schedules_of_chat ON schedules (account, chat);"
    "CREATE INDEX schedules_due ON schedules (due);"
    /* The names and ids are digests. `only_chat` and `only_sender` are NULL after a second one. */
    "CREATE TABLE box_owners (box TEXT PRIMARY KEY, only_chat TEXT, only_sender TEXT,"
    " for_chat INTEGER NOT NULL, for_person INTEGER NOT NULL, last_holder TEXT) WITHOUT ROWID;"
    "CREATE TABLE daily_use (day INTEGER NOT NULL, who TEXT NOT NULL, turns INTEGER NOT NULL,"
    " tokens INTEGER NOT NULL, zone TEXT NOT NULL, PRIMARY KEY (day, who)) WITHOUT ROWID;"
    /* store/box_users.h describes `box_cpu_ms`. */
    "ALTER TABLE turns ADD estimated_tokens INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE turns ADD cpu_ms INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE turns ADD box_cpu_ms INTEGER;"
    "CREATE INDEX turns_of_box ON turns (reuse_key, launcher, sender) WHERE reuse_key NOT NULL;"
    "CREATE INDEX turns_paying ON turns (reuse_key) WHERE box_cpu_ms NOT NULL",
};

static const database_options options = {
    .busy_timeout_ms = 30000,
    .steps = steps,
    .step_count = CUBBY_COUNT(steps),
    .pragmas = "PRAGMA wal_autocheckpoint = 400",
    .shared = true,
};

int database_open(const char *folder, int folder_fd, database **opened, cubby_error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/chat.db", folder);

    /* SQLite does not wait for its lock when it changes the journal mode, so openers take turns. */
    SUSPEND_LATER;
    int code = TEMP_FAILURE_RETRY(flock(folder_fd, LOCK_EX)) < 0
                   ? cubby_fail_errno(error, "cannot lock %s", folder)
                   : database_open_file(path, &options, opened, error);
    flock(folder_fd, LOCK_UN);
    CUBBY_TRY(code);

    /* Folding the log into the file and making a new one would cost each command three syncs. The
     * next command reads the log instead, which the pragma keeps short. */
    sqlite3_db_config(database_handle(*opened), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return 0;
}
