/* A chat platform, as the host sees it: one table of functions, with its limits as data.
 *
 * A platform only translates. The host stores, queues, splits, orders and retries, so a function
 * here makes one try and says how it went. Each gets the account's `user`, may block until its wait
 * ends, and gives up by itself on a peer that is silent. They run on several threads at once, but
 * one chat's sends, edits and typing come one at a time. */
#ifndef TOOLS_HOST_PLATFORM_H
#define TOOLS_HOST_PLATFORM_H

#include "tools/markup/markup.h"

#include <cubby/value.h>
#include <cubby/wait.h>

#define REPLY_KEY_SIZE 25

typedef struct host host;

/* A bare id names nobody: a chat is all of this, and a person is an account and a sender's id. */
typedef struct chat_name {
    const char *account; /* NULL is the local account. */
    const char *id;
    const char *thread; /* NULL outside one. It has its own conversation, and its chat's box. */
    bool group;
    const char *later_id; /* For a policy: the id that it has moved to, if the host knows one. */
} chat_name;

typedef enum reply_kind {
    REPLY_ANSWER,   /* A plugin's words, or a local command's. */
    REPLY_NOTICE,   /* The host's own, in plain text. */
    REPLY_QUESTION, /* Whether an action may run, in plain text. */
    REPLY_FILE,
} reply_kind;

typedef struct platform_reply {
    chat_name chat;
    reply_kind kind;
    const char *key;      /* 24 hex digits, the same at every try, and new for each edit. */
    int64_t made_at_ms;   /* Since the epoch, to tell whether the platform still knows the key. */
    bool repeated;        /* An earlier try, or an earlier process, may have sent it. */
    bool draft;           /* It is not finished: it will be edited again, or removed. */
    bool quiet;           /* It should notify nobody. */
    const char *asker;    /* Whom it answers, and */
    const char *reply_to; /* the platform's id of their message. Either may be NULL. */
    const char *replaces; /* For `edit`: the id that an earlier edit gave, or NULL. */
    cubby_text text;      /* Within `max_text`. */
    const cubby_value *markup; /* NULL if `text` says it all. */
    struct {
        int fd; /* At its start; borrowed. */
        int64_t size;
        const char *name, *type; /* "Image", "Voice" or "File" */
    } file;
} platform_reply;

typedef struct platform_receipt {
    char message_id[256];   /* Of the new message, if known. An answer may replace that draft. */
    int64_t retry_after_ms; /* With a failure: how long the platform told us to wait. */
} platform_receipt;

typedef struct platform_listener {
    host *host;
    const char *account;
    const char *cursor;     /* The last that was stored, or NULL at the first start. */
    int64_t retry_after_ms; /* As in a receipt. */
} platform_listener;

/* Takes the next bytes of a file. If it fails, the fetch must end with that failure. */
typedef int platform_sink(void *user, cubby_text bytes, cubby_error *error);

/* So many messages at once, and then one in each interval. Edits and removals count too. */
typedef struct platform_rate {
    int64_t burst, interval_ms;
} platform_rate;

typedef struct platform {
    /* Gives messages to host_receive(), and acknowledges each only once that has succeeded. It
     * calls host_set_listening() once no new message can be missed. Returning 0, or failing with
     * CUBBY_DENIED, ends this account's listening. After another failure it is called again. */
    int (*listen)(void *user, platform_listener *listener, cubby_wait wait, cubby_error *error);

    /* Reads an earlier message that somebody has replied to: {text, sender, sender_name,
     * attachments}, as in a host_message. May be NULL. */
    int (*look_up)(void *user, const chat_name *chat, const char *id, cubby_value **message,
                   cubby_wait wait, cubby_error *error);

    /* Whether a person is known to be in a group no longer. A failure gives false. May be NULL. */
    bool (*has_left)(void *user, const chat_name *group, const char *person, cubby_wait wait);

    /* Reads an attachment, given its `remote`. NULL if the platform's files are paths. One that
     * fails gets three tries from its start, unless it fails as a `send` does for good. */
    int (*fetch)(void *user, const cubby_value *remote, platform_sink *sink, void *sink_user,
                 cubby_wait wait, cubby_error *error);

    /* CUBBY_INVALID, CUBBY_TOO_LARGE and CUBBY_NOT_FOUND (the chat is closed) say that the platform
     * will never take this reply. After any other failure it is tried again, for a week. A
     * failure's message may be shown in the chat, so it must hold no secret. */
    int (*send)(void *user, const platform_reply *reply, platform_receipt *receipt, cubby_wait wait,
                cubby_error *error);

    /* Shows an answer so far, or the finished one, in place of the draft that it `replaces`. If
     * that is NULL, it begins a draft, as a new message. An edit that changes nothing succeeds. It
     * fails as `send` does. May be NULL. */
    int (*edit)(void *user, const platform_reply *reply, platform_receipt *receipt, cubby_wait wait,
                cubby_error *error);

    /* Deletes the draft that the reply `replaces`. It fails as `send` does. May be NULL. */
    int (*remove)(void *user, const platform_reply *reply, platform_receipt *receipt,
                  cubby_wait wait, cubby_error *error);

    /* May be NULL. */
    void (*show_typing)(void *user, const chat_name *chat, bool typing, cubby_wait wait);

    /* In place of `limits.max_file_bytes`, where each server has its own. Must be quick. May be
     * NULL. */
    int64_t (*max_file_bytes)(void *user);

    struct {
        size_t max_text;   /* Of one message, in UTF-16 units; 0 is no limit. */
        bool counts_bytes; /* It is in bytes: of `text` and the HTML, as strings of JSON. */
        markup_style markup;
        int64_t max_file_bytes;     /* That can be sent; 0 is no limit. */
        int64_t max_fetch_bytes;    /* That can be fetched; 0 is no limit. */
        bool shares_rate;           /* A wait that one chat is told to keep holds for all. */
        int64_t edit_interval_ms;   /* The least time between two drafts. */
        int64_t typing_interval_ms; /* How often typing must be shown again; 0 is never. */
        size_t max_spans;           /* In one message; 0 is no limit. */

        /* Unless this is 0, an image that is larger, or that is refused, is given as a "File". */
        int64_t max_picture_bytes;
        bool shrinks_pictures; /* Then it is given so after its picture too. */

        /* Zeros are no limit. Drafts use only the first half of each burst. Replies in a row keep
         * to their chat's rate. The account's holds back only drafts, since a server may be set to
         * allow more. */
        platform_rate private_rate, group_rate, account_rate;
    } limits;
} platform;

/* How long to wait after this many failures in a row. */
int64_t retry_delay_ms(int64_t failures);

/* Whether a platform's failure says that another try is of no use. */
bool failure_is_final(int code);

/* One login on a platform. One process at a time may serve it, but for the local account.
 *
 * That is the account of whoever started this process, as at a terminal. Several processes may
 * serve it, and each answers only the messages that it was given. Its replies are sent by the
 * thread that made them, and its files land in the host's `out_dir`. */
typedef struct host_account {
    /* 1 to 64 of a-z, 0-9 and "-", and not "cubby"; NULL for the local account. It is part of the
     * name of all that is stored for the account's chats, so it must stay the same. */
    const char *name;
    const platform *platform;
    void *user;
} host_account;

#endif
