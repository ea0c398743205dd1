/* Connect, list, serve, close, rest, and again. */
#include "tools/bot/mcp/server.h"

#include "system/thread.h"
#include "tools/bot/mcp/connection.h"
#include "tools/bot/mcp/listing.h"
#include "tools/bot/mcp/secrets.h"
#include "tools/bot/mcp/tool.h"

#include <cubby/log.h>
#include <string.h>
#include <sys/param.h>

#define MAX_CALLS 64 /* The agent makes up to 16 at once, and one chat must not take them all. */
#define MAX_SAID_BYTES 400
#define RETURN_PATIENCE_MS 5000 /* For a server that worked until just now. */
#define PROBE_MS 5000
#define LEAST_LIST_GAP_MS 1000
#define LIST_LIFE_MS 300000
#define STEADY_MS 60000 /* After this long, earlier failures no longer count. */
#define FIRST_REST_MS 1000
#define MOST_REST_MS 300000
#define MOST_WANTED_REST_MS 15000
#define LOGGED_AGAIN_AT 8 /* Failures. */

struct mcp_server {
    const cubby_value *settings;
    const char *name;
    cubby_cancel *stopping;
    pthread_t thread;

    pthread_mutex_t lock; /* For the rest. */
    pthread_cond_t changed;
    bool has_thread, is_trial;
    mcp_connection *connection; /* While calls may use it. */
    size_t calls;
    cubby_value *listing, *failure; /* The last of each. */
    int64_t listed_at_ms;
    int64_t patient_until_ms; /* While it is not up, a turn waits for it until then. */
    int failures;             /* Of late. */
    bool is_stale;            /* Its tools are to be listed again. */
    bool is_suspect;          /* And it gets little time for that. */
    bool is_lost, is_expired, returns_at_once;
    bool is_wanted; /* A turn has missed it. */
};

mcp_server *mcp_server_new(const cubby_value *settings) {
    cubby_cancel *stopping = cubby_cancel_new(NULL);
    mcp_server *self = stopping ? malloc(sizeof *self) : NULL;
    if (!self) {
        cubby_cancel_free(stopping);
        return NULL;
    }
    *self = (mcp_server){settings, cubby_get_string(settings, "name", ""), stopping,
                         .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    return self;
}

static cubby_wait own_wait(const mcp_server *self, const char *limit) {
    return (cubby_wait){cubby_now_ms() + cubby_get_int(self->settings, limit, 0), self->stopping};
}

static double seconds_of(const mcp_server *self, const char *limit) {
    return (double)cubby_get_int(self->settings, limit, 0) / 1000;
}

/* With the lock held. Its first loss in a while is mended at once, and turns wait for that. */
static void withdraw_locked(mcp_server *self) {
    if (self->connection) {
        self->connection = NULL;
        self->returns_at_once = self->is_expired || self->failures == 0;
        self->patient_until_ms = self->returns_at_once ? cubby_now_ms() + RETURN_PATIENCE_MS : 0;
    }
}

static void observe(void *user, mcp_news news) {
    mcp_server *self = user;
    CUBBY_LOCK(&self->lock);
    self->is_stale |= news == MCP_TOOLS_CHANGED;
    self->is_lost |= news != MCP_TOOLS_CHANGED;
    self->is_expired |= news == MCP_EXPIRED && self->connection;
    if (self->is_lost) {
        withdraw_locked(self);
    }
    pthread_cond_broadcast(&self->changed);
}

static int refresh(mcp_server *self, mcp_connection *connection, cubby_wait wait,
                   cubby_error *error) {
    cubby_value *listing = NULL;
    CUBBY_TRY(mcp_listing_fetch(connection, self->settings, wait, &listing, error));
    CUBBY_LOCK(&self->lock);
    cubby_value_free(self->listing);
    self->listing = listing;
    self->listed_at_ms = cubby_now_ms();
    self->connection = self->is_lost ? NULL : connection;
    if (self->failure && !self->is_lost) {
        cubby_log(CUBBY_LOG_INFO, "the MCP server %s works again", self->name);
        cubby_value_clear(&self->failure);
    }
    pthread_cond_broadcast(&self->changed);
    return 0;
}

/* Blocks until the list is due, and gives the wait for it. Gives false if the server is lost. */
static bool await_duty(mcp_server *self, int64_t up_at_ms, int64_t not_before_ms,
                       cubby_wait *wait) {
    CUBBY_LOCK(&self->lock);
    while (!self->is_lost && !cubby_cancel_is_set(self->stopping) &&
           !(self->is_stale && cubby_now_ms() >= not_before_ms)) {
        int64_t until_ms = self->is_stale ? not_before_ms : CUBBY_NEVER;
        until_ms = self->failures > 0 ? MIN(until_ms, up_at_ms + STEADY_MS) : until_ms;
        cubby_wait_cond((cubby_wait){until_ms, self->stopping}, &self->changed, &self->lock, "",
                        NULL);
        self->failures = cubby_now_ms() >= up_at_ms + STEADY_MS ? 0 : self->failures;
    }
    *wait = own_wait(self, "timeout_ms");
    *wait = self->is_suspect ? cubby_wait_within(*wait, PROBE_MS) : *wait;
    self->is_stale = self->is_suspect = false;
    return !self->is_lost;
}

/* Returns only when it has failed. */
static int serve(mcp_server *self, mcp_connection **connection, cubby_error *error) {
    cubby_wait wait = own_wait(self, "start_ms");
    int code = mcp_connection_open(self->settings, observe, self, wait, connection, error)
                   ?: refresh(self, *connection, wait, error);
    if (code == CUBBY_TIMED_OUT) {
        return cubby_fail(error, code, "it did not start within its startupTimeout of %g s",
                          seconds_of(self, "start_ms"));
    }
    int64_t up_at_ms = cubby_now_ms(), not_before_ms = 0;
    while (code == 0 && await_duty(self, up_at_ms, not_before_ms, &wait)) {
        code = refresh(self, *connection, wait, error);
        not_before_ms = cubby_now_ms() + LEAST_LIST_GAP_MS;
    }
    return code == CUBBY_TIMED_OUT
               ? cubby_fail(error, code, "it has stopped answering")
               : code ?: mcp_connection_check(*connection, error)
                             ?: cubby_fail(error, CUBBY_DISCONNECTED, "its session has expired");
}

/* Calls that have begun may still be answered, so they run to their own limits. */
static void drain(mcp_server *self, mcp_connection *connection) {
    pthread_mutex_lock(&self->lock);
    withdraw_locked(self);
    while (self->calls > 0 && cubby_wait_cond((cubby_wait){CUBBY_NEVER, self->stopping},
                                              &self->changed, &self->lock, "", NULL) == 0) {
    }
    pthread_mutex_unlock(&self->lock);
    if (connection) {
        mcp_connection_break(connection, "it was stopped");
    }
    CUBBY_LOCK(&self->lock);
    while (self->calls > 0) {
        pthread_cond_wait(&self->changed, &self->lock);
    }
}

/* Secrets are hidden before anything is cut, since half of one would not be found. */
static cubby_value *describe(const mcp_server *self, const char *why, const cubby_value *said) {
    const cubby_value *secrets = cubby_get(self->settings, "secrets");
    CUBBY_AUTO_VALUE cubby_value *cause = mcp_secrets_hide_all(secrets, cubby_text_of(why));
    CUBBY_AUTO_VALUE cubby_value *words = mcp_secrets_hide_all(secrets, cubby_as_text(said));
    cubby_text end = cubby_text_tail_bytes(cubby_text_trim(cubby_as_text(words)), MAX_SAID_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&text, "%s%s", cubby_as_text(cause).data,
                        end.size > 0 ? ". Its last output was: " : "");
    cubby_buffer_append_utf8(&text, end);
    for (size_t i = 0; i < text.size; i++) {
        if ((unsigned char)text.data[i] < ' ') {
            text.data[i] = ' ';
        }
    }
    return cubby_string_take(&text);
}

/* An outage is logged as it begins, and once more if it lasts. */
static void note_failure(mcp_server *self, const cubby_value *failure) {
    CUBBY_LOCK(&self->lock);
    if (!self->is_expired && !cubby_cancel_is_set(self->stopping)) {
        if (!self->is_trial && (!self->failure || self->failures == LOGGED_AGAIN_AT)) {
            cubby_log(CUBBY_LOG_WARNING, "the MCP server %s does not work: %s", self->name,
                      cubby_as_text(failure).data);
        }
        cubby_value_free(self->failure);
        self->failure = cubby_value_ref(failure);
    }
}

/* Gives false if there is to be no other try. */
static bool rest(mcp_server *self) {
    CUBBY_LOCK(&self->lock);
    bool is_over = self->returns_at_once && !self->is_trial;
    int64_t rest_ms = MIN((int64_t)FIRST_REST_MS << MIN(self->failures, 10), MOST_REST_MS);
    int64_t began_ms = cubby_now_ms();
    self->failures += !self->is_expired;
    self->patient_until_ms = is_over ? self->patient_until_ms : 0;
    self->is_stale = self->is_suspect = self->is_lost = self->is_expired = false;
    self->is_wanted = self->returns_at_once = false;
    pthread_cond_broadcast(&self->changed);
    while (!is_over && !self->is_trial) {
        int64_t until_ms = began_ms + MIN(rest_ms, self->is_wanted ? MOST_WANTED_REST_MS : rest_ms);
        is_over = cubby_wait_cond((cubby_wait){until_ms, self->stopping}, &self->changed,
                                  &self->lock, "", NULL) < 0;
    }
    return !self->is_trial && !cubby_cancel_is_set(self->stopping);
}

static void *run(void *user) {
    mcp_server *self = user;
    for (;;) {
        mcp_connection *connection = NULL;
        cubby_error error;
        serve(self, &connection, &error);
        drain(self, connection);
        CUBBY_AUTO_VALUE cubby_value *said = mcp_connection_close(connection);
        CUBBY_AUTO_VALUE cubby_value *failure = describe(self, error.message, said);
        note_failure(self, failure);
        if (!rest(self)) {
            return NULL;
        }
    }
}

void mcp_server_start(mcp_server *self, int64_t patience_ms, bool is_trial) {
    CUBBY_LOCK(&self->lock);
    if (!self->has_thread && !cubby_cancel_is_set(self->stopping)) {
        self->is_trial = is_trial;
        self->has_thread = thread_start(&self->thread, "mcp", run, self);
        self->patient_until_ms = self->has_thread ? cubby_now_ms() + patience_ms : 0;
    }
}

void mcp_server_stop(mcp_server *self) {
    cubby_cancel_set(self->stopping);
}

void mcp_server_join(mcp_server *self) {
    mcp_server_stop(self);
    pthread_mutex_lock(&self->lock);
    bool has_thread = self->has_thread;
    self->has_thread = false;
    pthread_mutex_unlock(&self->lock);
    if (has_thread) {
        pthread_join(self->thread, NULL);
    }
}

void mcp_server_free(mcp_server *self) {
    mcp_server_join(self);
    cubby_cancel_free(self->stopping);
    cubby_value_free(self->listing);
    cubby_value_free(self->failure);
    free(self);
}

/* With the lock held. Gives whether it is up. */
static bool await_up_locked(mcp_server *self, cubby_wait wait) {
    while (!self->connection &&
           cubby_wait_cond((cubby_wait){MIN(wait.deadline_ms, self->patient_until_ms), wait.cancel},
                           &self->changed, &self->lock, "", NULL) == 0) {
    }
    bool is_old = self->connection && cubby_now_ms() - self->listed_at_ms > LIST_LIFE_MS;
    if (is_old || !self->connection) {
        self->is_stale |= is_old;
        self->is_wanted = true;
        pthread_cond_broadcast(&self->changed);
    }
    return self->connection != NULL;
}

cubby_value *mcp_server_look(mcp_server *self, cubby_wait wait) {
    CUBBY_LOCK(&self->lock);
    return await_up_locked(self, wait)
               ? cubby_value_ref(self->listing)
               : CUBBY_OBJECT_OF(
                     {"failure", self->failure ? cubby_value_ref(self->failure) : NULL});
}

bool mcp_server_has_listed(mcp_server *self, const char *name) {
    CUBBY_LOCK(&self->lock);
    return cubby_get(cubby_get(self->listing, "tools"), name) != NULL;
}

static int begin_call(mcp_server *self, const char *name, cubby_wait wait,
                      mcp_connection **connection, cubby_value **tool, cubby_error *error) {
    CUBBY_LOCK(&self->lock);
    while (await_up_locked(self, wait) && self->calls == MAX_CALLS) {
        if (cubby_wait_cond(wait, &self->changed, &self->lock, "", NULL) < 0) {
            return cubby_fail(error, CUBBY_BUSY, "it is busy with %d other calls", MAX_CALLS);
        }
    }
    if (!self->connection) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "it is down");
    }
    const cubby_value *found = cubby_get(cubby_get(self->listing, "tools"), name);
    if (!found) {
        return cubby_fail(error, CUBBY_NOT_FOUND, "it no longer has this tool");
    }
    self->calls++;
    *connection = self->connection;
    *tool = cubby_value_ref(found);
    return 0;
}

/* If a call got no answer, a new list shows whether the server lives. */
static void end_call(mcp_server *self, int code) {
    CUBBY_LOCK(&self->lock);
    self->calls--;
    self->is_suspect |= code == CUBBY_TIMED_OUT || code == CUBBY_UNAVAILABLE;
    self->is_stale |= self->is_suspect;
    pthread_cond_broadcast(&self->changed);
}

static int try_call(mcp_server *self, const char *name, const cubby_value *arguments,
                    cubby_wait wait, mcp_request *request, cubby_value **result,
                    cubby_error *error) {
    mcp_connection *connection = NULL;
    CUBBY_AUTO_VALUE cubby_value *tool = NULL;
    *request = (mcp_request){"tools/call"};
    CUBBY_TRY(begin_call(self, name, wait, &connection, &tool, error));
    CUBBY_AUTO_VALUE cubby_value *params = mcp_tool_params(tool, arguments);
    CUBBY_AUTO_VALUE cubby_value *mirrored = mcp_tool_mirrored(tool, params);
    mcp_request sent = {request->method, params, mirrored};
    int code = mcp_connection_ask(connection, &sent, wait, result, error);
    end_call(self, code);
    request->expired = sent.expired;
    request->may_have_run = sent.may_have_run;
    return code;
}

int mcp_server_call(mcp_server *self, const char *name, const cubby_value *arguments,
                    cubby_wait wait, cubby_value **result, cubby_error *error) {
    wait = cubby_wait_within(wait, cubby_get_int(self->settings, "timeout_ms", 0));
    mcp_request request;
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    int code = try_call(self, name, arguments, wait, &request, &answer, error);
    if (request.expired) {
        code = try_call(self, name, arguments, wait, &request, &answer, error);
    }
    if (code == 0 && !cubby_text_equals(cubby_get_text(answer, "resultType"), "input_required")) {
        *result = CUBBY_MOVE(answer);
        return 0;
    }
    if (code == CUBBY_REMOTE && cubby_as_text(answer).size > 0) {
        *result = CUBBY_OBJECT_OF({"isError", cubby_bool(true)}, {"content", CUBBY_MOVE(answer)});
        return 0;
    }
    if (code == 0) {
        code = cubby_fail(error, CUBBY_REMOTE, "it asks for input in a way that is not supported");
    } else if (code == CUBBY_TIMED_OUT) {
        cubby_fail(error, code, "no answer came within %g s", seconds_of(self, "timeout_ms"));
    }
    CUBBY_AUTO_VALUE cubby_value *why = describe(self, error->message, NULL);
    return cubby_fail(error, code, "the server %s failed: %.700s. %s", self->name,
                      cubby_as_text(why).data,
                      request.may_have_run
                          ? "It may or may not have carried out the call. If the call changes "
                            "anything, do not repeat it until you have checked, and tell the user."
                          : "The call was not carried out.");
}
