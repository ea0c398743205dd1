/* A run's line to its host. Every wait goes through here, so that each one also watches the
 * deadline, polls for a cancel request and for users' messages, and keeps a quiet run alive. */
#ifndef PLUGIN_LINK_H
#define PLUGIN_LINK_H

#include "plugin/settings.h"

#include <cubby/zone.h>

#include <cubby/encoding.h>
#include <cubby/host.h>

/* The most calls that one run waits for at once. A host takes 128 from all runs together. */
#define LINK_MAX_CALLS 16
#define LINK_POLLS 2

/* Is given the messages that users have sent during the run. It must not wait on the link. */
typedef void link_listener(void *user, const cubby_value *items);

struct link {
    cubby_run *run;
    const cubby_value *context;
    cubby_wait wait;      /* When work stops: early enough for the host to read the ending. */
    int64_t timeout_s;    /* The setting, or 0 if it is not what ends the run. */
    bool cancelled;       /* By the host, which then reads one more event. */
    bool stopped;         /* By a user's message. */
    cubby_value *refusal; /* The host's words to the chat, once it allows no more model calls. */
    bool has_news;        /* Users' messages wait for the model. */
    bool blind;           /* The model that answers takes no images; see sight/vision.h. */
    bool without_box;     /* Somebody who may not use the box will hear the answer. */
    bool files_wait;      /* Accepted files are lost unless the final message is read. */
    bool polls_fail;      /* The last poll failed or was slow. */
    cubby_request polls[LINK_POLLS];
    cubby_request pull;
    link_listener *listener; /* NULL: messages stay with the host. */
    void *user;
    int64_t next_poll_ms, next_pull_ms, heartbeat_ms;
    int64_t last_call_ms; /* The rest of the host's time is for the last events alone. */
    const struct settings *settings;
    cubby_zone zone;                         /* Found before the first call of the run. */
    char state_owner[CUBBY_SHA256_HEX_SIZE]; /* These two are for memory/store.h. */
    const char *lasting_scope;
};

void link_init(struct link *link, cubby_run *run, const struct settings *settings);
void link_clear(struct link *link);

/* 0, or once the run must stop CUBBY_CANCELLED, CUBBY_TIMED_OUT, or CUBBY_LIMIT for a refusal.
 * `error` may be NULL. */
int link_check_stop(struct link *link, cubby_error *error);

/* The same after a fresh poll, which takes a second at most. */
int link_check_fresh(struct link *link, cubby_error *error);

/* The same before each step that could lose files, with no poll while polls fail. */
int link_check_for_files(struct link *link, cubby_error *error);

/* Whether an event may go now. A host reads just one after a cancel request, so while files wait
 * this polls first, to keep that one for them. */
bool link_may_emit(struct link *link);

/* From now on, every long wait asks the host for users' messages, and gives them to `listener`. */
void link_listen(struct link *link, link_listener *listener, void *user);

/* Asks for them now, unless the run must stop. */
void link_pull(struct link *link);

/* Stops listening. An answer that is on its way, or with `look` a last one, has a second to come.
 */
void link_stop_listening(struct link *link, bool look);

/* Sends a request, unless the run must stop. Finishing it tells how that went. */
void link_send(struct link *link, cubby_request *request);

/* Blocks until one of `requests` can be finished at once, and gives 1 and its `index`; or gives 0
 * at `until_ms`. Skips NULLs. Fails only as link_check_stop does. */
int link_wait(struct link *link, cubby_request *const *requests, size_t count, int64_t until_ms,
              size_t *index, cubby_error *error);

/* The same, but it also gives 0 as soon as the link has news. */
int link_wait_or_hear(struct link *link, cubby_request *const *requests, size_t count,
                      int64_t until_ms, size_t *index, cubby_error *error);

/* As cubby_request_finish and cubby_request_call. */
int link_finish(struct link *link, cubby_request *request, cubby_value **result,
                cubby_error *error);
int link_call(struct link *link, cubby_request *request, cubby_value **result, cubby_error *error);

/* A wait for work that goes on after a stop. Half of the host's time stays for the ending. */
cubby_wait link_past_stop(const struct link *link, int64_t patience_ms);

/* As link_call, for a call that files depend on: it is sent even after a stop, and then has up to
 * `patience_ms` for its reply. */
int link_call_patiently(struct link *link, cubby_request *request, int64_t patience_ms,
                        cubby_value **result, cubby_error *error);

/* Makes one request for each of `subjects`, several at a time. Gives a list in the same order, of
 * {result} or {error}. Fails only as link_check_stop does. */
typedef cubby_request link_builder(const cubby_value *subject, const void *state);
int link_call_each(struct link *link, const cubby_value *subjects, link_builder *build,
                   const void *state, cubby_value **outcomes, cubby_error *error);

/* The host's whole refusal of a request, which may be longer than `error` holds; else `error`. */
cubby_text link_refusal(const cubby_request *request, const cubby_error *error);

/* Sends an event. `usage` may be NULL. If the host has gone, the next wait says so. */
void link_emit_take(struct link *link, const char *type, cubby_value *data, cubby_value *usage);

#endif
