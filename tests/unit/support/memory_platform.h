/* A chat platform in memory, which keeps all that it is sent and fails on request. Any thread. */
#ifndef TESTS_UNIT_SUPPORT_MEMORY_PLATFORM_H
#define TESTS_UNIT_SUPPORT_MEMORY_PLATFORM_H

#include "tools/host/host.h"

#define MEMORY_MAX_TEXT 400
#define MEMORY_MAX_FILE_BYTES 100000

/* What happens to one chat's sends. */
typedef struct outage {
    const char *chat;
    int code;
    int64_t retry_after_ms;
    bool only_files;
    bool arrives; /* It is only the platform's answer that is lost. */
    bool hangs;
    bool (*only)(const platform_reply *reply); /* Whether it meets this one, or NULL. */
} outage;

typedef struct memory_account {
    pthread_mutex_t lock;
    outage outage;
    int listen_failure;       /* `listen` fails with this at once. */
    int fetch_failures;       /* So many fetches fail before their first byte. */
    const host_message *feed; /* For `listen`, which ends after the last. Each has a cursor. */
    size_t feed_count;

    /* {call, chat, ...} for each call. A "send", a "failed" send, an "edit", a "draft" and a
     * "remove" have {thread, kind, key, repeated, asker, reply_to, replaces, text, markup, draft,
     * quiet, at_ms}; a file's `text` is its name and its content. "typing" has `text` "on" or
     * "off", "listen" the cursor, and "fetch" the file's `remote`, which is its size. */
    cubby_value *log;
} memory_account;

extern const platform memory_platform;

void memory_set_outage(memory_account *self, outage outage);

/* The log's entries of one call, in one chat or with NULL in all. */
cubby_value *memory_calls(memory_account *self, const char *call, const char *chat);
size_t memory_count(memory_account *self, const char *call, const char *chat);

/* The texts that a chat has been given for good, joined by "|". It lasts until the next call. */
const char *memory_said(memory_account *self, const char *chat);

#endif
