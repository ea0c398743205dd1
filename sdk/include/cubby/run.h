/* One run: its context, the events it sends, and its calls to the host. A run's functions may
 * be called from any thread until its runner returns. */
#ifndef CUBBY_RUN_H
#define CUBBY_RUN_H

#include <cubby/value.h>
#include <cubby/wait.h>

typedef struct cubby_run cubby_run;

const char *cubby_run_id(const cubby_run *run);

/* The host's context as it came (expect nulls and unknown keys), and the parsed manifest. */
const cubby_value *cubby_run_context(const cubby_run *run);
const cubby_value *cubby_run_manifest(const cubby_run *run);

/* Ends at the host's `deadline_at`. Its cancel is set when the host cancels the stream, the
 * connection drops or the plugin stops. */
cubby_wait cubby_run_wait(const cubby_run *run);

/* Sends the event {run_id, type, data, usage}; `usage` may be NULL. Blocks while the host is
 * behind. An event of CUBBY_MAX_EVENT_BYTES or more, as a host relays it (JSON with non-ASCII
 * escaped, in an envelope), is CUBBY_TOO_LARGE. */
#define CUBBY_MAX_EVENT_BYTES ((size_t)1 << 20)
int cubby_run_emit(cubby_run *run, const char *type, const cubby_value *data,
                   const cubby_value *usage, cubby_error *error);

/* Sends `message.completed` with an assistant's text. */
int cubby_run_reply(cubby_run *run, const char *text, cubby_error *error);

/* A call to the host that has started. One thread at a time. */
typedef struct cubby_call cubby_call;

/* Sends `action` with `data` (an object, or NULL) and the run's id. Blocks only while too many
 * calls are in flight. `run_get` has room kept for it. */
int cubby_call_start(cubby_run *run, const char *action, const cubby_value *data, cubby_wait wait,
                     cubby_call **call, cubby_error *error);

/* Blocks for the reply's data. A host's refusal is CUBBY_REMOTE. After CUBBY_TIMED_OUT or
 * CUBBY_CANCELLED the call still stands, and may be waited for again. */
int cubby_call_finish(cubby_call *call, cubby_wait wait, cubby_value **reply, cubby_error *error);

/* The same for a stream: gives 1 with an item, or 0 at its end. */
int cubby_call_next(cubby_call *call, cubby_wait wait, cubby_value **item, cubby_error *error);

/* Blocks until one of a run's `calls` has something to give, and sets `index`. Skips NULLs. */
int cubby_call_wait_any(cubby_call *const *calls, size_t count, cubby_wait wait, size_t *index,
                        cubby_error *error);

/* After CUBBY_REMOTE, the whole refusal as {message, data}; else NULL. */
const cubby_value *cubby_call_failure(const cubby_call *call);

/* Asks the host to cancel the call if it still stands. A late reply is dropped. */
void cubby_call_free(cubby_call *call);
#define CUBBY_AUTO_CALL CUBBY_CLEANUP(cubby_call_clear)
void cubby_call_clear(cubby_call **call);

/* Start, finish and free. `reply` may be NULL. */
int cubby_run_call(cubby_run *run, const char *action, const cubby_value *data, cubby_wait wait,
                   cubby_value **reply, cubby_error *error);

#endif
