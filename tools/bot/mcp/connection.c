/* JSON-RPC in both directions, the greeting, and listening for news. */
#include "system/thread.h"
#include "tools/bot/mcp/transport.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define STATELESS_REVISION "2026-07-28"
#define META "io.modelcontextprotocol/"
#define NO_SUCH_METHOD (-32601)

#define PACE_FACTOR 10
#define PACE_BURST_MS 10000 /* A second of work. */
#define LEAST_LISTEN_PAUSE_MS 1000
#define MOST_LISTEN_PAUSE_MS 60000

/* Those that begin with `initialize`, newest first. */
static const char *const revisions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

void mcp_pace_keep(mcp_pace *self, cubby_wait wait) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    int64_t cpu_ms = used.tv_sec * 1000 + used.tv_nsec / 1000000, now_ms = cubby_now_ms();
    int64_t owed_ms = MAX(self->owed_ms - (now_ms - self->at_ms), 0);
    owed_ms += self->at_ms ? (cpu_ms - self->cpu_ms) * PACE_FACTOR : 0;
    *self = (mcp_pace){cpu_ms, now_ms, owed_ms};
    if (owed_ms > PACE_BURST_MS) {
        cubby_wait_sleep(wait, owed_ms - PACE_BURST_MS, "", NULL);
    }
}

void mcp_connection_break(mcp_connection *self, const char *why) {
    pthread_mutex_lock(&self->lock);
    if (self->why_broken.code == 0) {
        cubby_fail(&self->why_broken, CUBBY_DISCONNECTED, "%s", why);
    }
    pthread_mutex_unlock(&self->lock);
    /* First, so that whoever hears of a failed request finds that the server is known to be lost.
     */
    self->observe(self->user, MCP_BROKEN);
    cubby_cancel_set(self->broken);
    CUBBY_LOCK(&self->lock);
    mcp_exchange *each;
    LIST_FOREACH(each, &self->exchanges, link) {
        cubby_cancel_set(each->done);
    }
}

int mcp_connection_check(mcp_connection *self, cubby_error *error) {
    CUBBY_LOCK(&self->lock);
    const cubby_error *why = &self->why_broken;
    return why->code < 0 ? cubby_fail(error, why->code, "%s", why->message) : 0;
}

/* Sends what gets no answer. */
static int tell_take(mcp_connection *self, cubby_value *message, cubby_wait wait,
                     cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *owned = message;
    cubby_object_set_take(owned, "jsonrpc", cubby_string("2.0"));
    return self->transport->send(self, &(mcp_exchange){&(mcp_request){""}, owned}, wait, error);
}

static cubby_wait briefly(const mcp_connection *self) {
    return (cubby_wait){cubby_now_ms() + MCP_BRIEF_MS, self->broken};
}

/* This client declares no capability, so a server may ask it only for a ping. */
static void answer_request(mcp_connection *self, const cubby_value *id, cubby_text method) {
    bool is_ping = cubby_text_equals(method, "ping");
    cubby_value *refusal =
        is_ping ? NULL
                : CUBBY_OBJECT_OF({"code", cubby_int(NO_SUCH_METHOD)},
                                  {"message", cubby_string("This client only calls tools")});
    tell_take(self,
              CUBBY_OBJECT_OF({"id", cubby_value_ref(id)},
                              {"result", is_ping ? cubby_object() : NULL}, {"error", refusal}),
              briefly(self), NULL);
}

static bool receive_one(mcp_connection *self, const cubby_value *message) {
    const cubby_value *id = cubby_get(message, "id");
    cubby_text method = cubby_get_text(message, "method");
    if (method.size > 0 && id) {
        answer_request(self, id, method);
    } else if (cubby_text_equals(method, "notifications/tools/list_changed")) {
        self->observe(self->user, MCP_TOOLS_CHANGED);
    } else if (cubby_get(message, "result") || cubby_get(message, "error")) {
        CUBBY_LOCK(&self->lock);
        mcp_exchange *each;
        LIST_FOREACH(each, &self->exchanges, link) {
            if (each->id == cubby_as_int(id, 0) && !each->answer) {
                each->answer = cubby_value_ref(message);
                if (each->is_sent) {
                    cubby_cancel_set(each->done);
                }
            }
        }
    }
    return cubby_get(message, "jsonrpc") != NULL;
}

bool mcp_connection_receive(mcp_connection *self, cubby_text text) {
    CUBBY_AUTO_VALUE cubby_value *parsed = NULL;
    if (!strchr("{[", text.data[0]) || cubby_json_parse(text, &parsed, NULL) < 0) {
        return false;
    }
    bool is_batch = cubby_value_is(parsed, CUBBY_ARRAY), understood = false;
    for (size_t i = 0; i < (is_batch ? cubby_count(parsed) : 1); i++) {
        understood |= receive_one(self, is_batch ? cubby_at(parsed, i) : parsed);
    }
    return understood;
}

bool mcp_connection_has_answer(mcp_connection *self, const mcp_exchange *exchange) {
    CUBBY_LOCK(&self->lock);
    return exchange->answer != NULL;
}

static cubby_value *own_description(void) {
    return CUBBY_OBJECT_OF({"name", cubby_string("cubby")},
                           {"version", cubby_string(CUBBY_VERSION)});
}

static int enlist(mcp_connection *self, mcp_exchange *exchange) {
    const mcp_request *request = exchange->request;
    cubby_value *params = request->params ? cubby_value_copy(request->params) : cubby_object();
    if (self->is_stateless) {
        cubby_object_set_take(
            params, "_meta",
            CUBBY_OBJECT_OF({META "protocolVersion", cubby_string(STATELESS_REVISION)},
                            {META "clientInfo", own_description()},
                            {META "clientCapabilities", cubby_object()}));
    }
    CUBBY_LOCK(&self->lock);
    exchange->id = ++self->last_id;
    exchange->message =
        CUBBY_OBJECT_OF({"jsonrpc", cubby_string("2.0")}, {"id", cubby_int(exchange->id)},
                        {"method", cubby_string(request->method)}, {"params", params});
    LIST_INSERT_HEAD(&self->exchanges, exchange, link);
    return self->why_broken.code;
}

static void await_answer(mcp_connection *self, mcp_exchange *exchange, cubby_wait wait) {
    pthread_mutex_lock(&self->lock);
    exchange->is_sent = true;
    bool answered = exchange->answer != NULL;
    pthread_mutex_unlock(&self->lock);
    while (!answered && cubby_wait_sleep(wait, INT32_MAX, "", NULL) == 0) {
    }
}

static int read_answer(const cubby_value *answer, cubby_value **result, cubby_error *error) {
    const cubby_value *failure = cubby_get(answer, "error");
    if (!cubby_value_is(failure, CUBBY_NULL)) {
        /* All of it is the result, since a secret that an error had cut in two would not be found.
         */
        *result = cubby_value_ref(cubby_get(failure, "message") ?: failure);
        cubby_text said = cubby_as_text(*result);
        return cubby_fail(error, CUBBY_REMOTE, "it refused: %s",
                          said.size < sizeof error->message / 2 ? said.data : "(a long message)");
    }
    *result = cubby_value_ref(cubby_get(answer, "result"));
    return 0;
}

/* On stateless HTTP, closing the request has said it. */
static void withdraw(mcp_connection *self, const mcp_exchange *exchange) {
    if (self->revision && !(self->is_stateless && self->transport == &mcp_http_transport)) {
        cubby_value *params = CUBBY_OBJECT_OF({"requestId", cubby_int(exchange->id)});
        tell_take(self,
                  CUBBY_OBJECT_OF({"method", cubby_string("notifications/cancelled")},
                                  {"params", params}),
                  briefly(self), NULL);
    }
}

int mcp_connection_ask(mcp_connection *self, mcp_request *request, cubby_wait wait,
                       cubby_value **result, cubby_error *error) {
    mcp_exchange exchange = {request, .done = cubby_cancel_new(wait.cancel)};
    if (!exchange.done) {
        return cubby_fail_memory(error);
    }
    request->may_have_run = request->expired = false;
    cubby_wait own = {wait.deadline_ms, exchange.done};
    int code = enlist(self, &exchange) ?: self->transport->send(self, &exchange, own, error);
    if (code == 0) {
        await_answer(self, &exchange, own);
    }
    pthread_mutex_lock(&self->lock);
    LIST_REMOVE(&exchange, link);
    pthread_mutex_unlock(&self->lock);
    cubby_cancel_free(exchange.done);
    cubby_value_free(exchange.message);
    CUBBY_AUTO_VALUE cubby_value *answer = exchange.answer;
    if (answer) {
        request->may_have_run = false;
        return read_answer(answer, result, error);
    }
    CUBBY_TRY(mcp_connection_check(self, error));
    int ended = cubby_wait_check(wait, "its answer", error);
    if (ended < 0 && request->may_have_run) {
        withdraw(self, &exchange);
    }
    return ended ?: code ?: cubby_fail(error, CUBBY_SYSTEM, "cannot wait for its answer");
}

static int initialize(mcp_connection *self, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *params =
        CUBBY_OBJECT_OF({"protocolVersion", cubby_string(revisions[0])},
                        {"capabilities", cubby_object()}, {"clientInfo", own_description()});
    CUBBY_TRY(mcp_connection_ask(self, &(mcp_request){"initialize", params}, wait, &self->greeting,
                                 error));
    for (size_t i = 0; i < CUBBY_COUNT(revisions); i++) {
        if (cubby_text_equals(cubby_get_text(self->greeting, "protocolVersion"), revisions[i])) {
            self->revision = revisions[i];
            return tell_take(self,
                             CUBBY_OBJECT_OF({"method", cubby_string("notifications/initialized")}),
                             wait, error);
        }
    }
    return cubby_fail(error, CUBBY_REMOTE, "it speaks no revision of MCP from %s to %s",
                      revisions[CUBBY_COUNT(revisions) - 1], STATELESS_REVISION);
}

/* `initialize` comes first, because some older servers exit at any other first message. */
static int greet(mcp_connection *self, cubby_wait wait, cubby_error *error) {
    int code = initialize(self, wait, error);
    if (code != CUBBY_REMOTE || self->revision) {
        return code;
    }
    cubby_value_clear(&self->greeting);
    self->is_stateless = true;
    self->revision = STATELESS_REVISION;
    mcp_connection_ask(self, &(mcp_request){"server/discover"}, wait, &self->greeting, NULL);
    const cubby_value *known = cubby_get(self->greeting, "supportedVersions");
    for (size_t i = 0; i < cubby_count(known); i++) {
        code = cubby_text_equals(cubby_as_text(cubby_at(known, i)), STATELESS_REVISION) ? 0 : code;
    }
    return code;
}

static int subscribe(mcp_connection *self, cubby_wait wait, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    CUBBY_AUTO_VALUE cubby_value *params =
        CUBBY_OBJECT_OF({"notifications", CUBBY_OBJECT_OF({"toolsListChanged", cubby_bool(true)})});
    return mcp_connection_ask(self, &(mcp_request){"subscriptions/listen", params}, wait, &result,
                              error);
}

/* While no stream was open the tools may have changed, or the server may have gone. */
static void *listen_for_news(void *user) {
    mcp_connection *self = user;
    cubby_wait wait = {CUBBY_NEVER, self->broken};
    for (int64_t pause_ms = LEAST_LISTEN_PAUSE_MS;;
         pause_ms = MIN(2 * pause_ms, MOST_LISTEN_PAUSE_MS)) {
        int64_t began_ms = cubby_now_ms();
        cubby_error error;
        int code = (self->is_stateless ? subscribe : self->transport->listen)(self, wait, &error);
        if (cubby_now_ms() - began_ms > MOST_LISTEN_PAUSE_MS) {
            pause_ms = LEAST_LISTEN_PAUSE_MS;
        }
        if (code == CUBBY_REMOTE || cubby_wait_sleep(wait, pause_ms, "", NULL) < 0) {
            return NULL;
        }
        self->observe(self->user, MCP_TOOLS_CHANGED);
    }
}

int mcp_connection_open(const cubby_value *server, mcp_observer *observe, void *user,
                        cubby_wait wait, mcp_connection **opened, cubby_error *error) {
    cubby_cancel *broken = cubby_cancel_new(NULL);
    mcp_connection *self = *opened = broken ? malloc(sizeof *self) : NULL;
    if (!self) {
        cubby_cancel_free(broken);
        return cubby_fail_memory(error);
    }
    *self = (mcp_connection){server,
                             cubby_get(server, "url") ? &mcp_http_transport : &mcp_stdio_transport,
                             .observe = observe,
                             .user = user,
                             .broken = broken,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
    CUBBY_TRY(self->transport->open(self, wait, error));
    CUBBY_TRY(greet(self, wait, error));
    const cubby_value *changes = cubby_get_path(self->greeting, "capabilities.tools.listChanged");
    if (self->is_stateless ? cubby_as_bool(changes, false) : self->transport->listen != NULL) {
        self->has_listener = thread_start(&self->listener, "mcp-listen", listen_for_news, self);
    }
    return 0;
}

const cubby_value *mcp_connection_greeting(const mcp_connection *self) {
    return self->greeting;
}

cubby_value *mcp_connection_close(mcp_connection *self) {
    if (!self) {
        return NULL;
    }
    mcp_connection_break(self, "it was stopped");
    if (self->has_listener) {
        pthread_join(self->listener, NULL);
    }
    cubby_value *said = self->state ? self->transport->close(self) : NULL;
    cubby_value_free(self->greeting);
    cubby_cancel_free(self->broken);
    free(self);
    return said;
}
