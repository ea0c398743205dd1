/* The chat database's tables, in each of its formats. */
#include "tools/host/store/schema.h"

#include "system/suspend.h"

#include <limits.h>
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
};

static const database_options options = {
    .busy_timeout_ms = 30000,
    .steps = steps,
    .step_count = CUBBY_COUNT(steps),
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
    return code;
}
