/* Starts and stops the service. */
#include "box/service/acceptor.h"
#include "box/service/http.h"
#include "box/service/request.h"
#include "box/service/tokens.h"
#include "sdk/net/address.h"
#include "sdk/net/listener.h"

#include <assert.h>
#include <cubby/log.h>

enum {
    FAREWELL_MS = 1000, /* For handlers whose calls were cancelled to say so. */
    MIN_AUDIT_BYTES = 64 << 10,
    MIN_REPLY_BYTES = 64 << 10,
};

static void require(bool holds, const char *problem, cubby_value *problems) {
    if (!holds) {
        cubby_array_push_take(problems, cubby_string(problem));
    }
}

static cubby_value *check_and_read_tokens(const service_settings *settings, cubby_value *problems) {
    require(settings->max_connections > 0, "--max-connections must be at least 1", problems);
    require(settings->max_calls > 0, "--max-calls must be at least 1", problems);
    require(settings->max_reply_bytes >= MIN_REPLY_BYTES &&
                settings->max_reply_bytes <= (int64_t)CUBBY_MAX_MESSAGE_BYTES,
            "--max-reply must be from 64K to 16M", problems);
    require(settings->client_timeout_ms > 0, "--client-timeout must be more than 0", problems);
    require(settings->audit_bytes == 0 || settings->audit_bytes >= MIN_AUDIT_BYTES,
            "--audit-size must be 0, or at least 64K", problems);
    for (const door *const *each = settings->doors; *each; each++) {
        assert(each - settings->doors < SERVICE_MAX_DOORS);
        if ((*each)->check) {
            (*each)->check(settings, problems);
        }
    }
    cluster_settings_check(&settings->cluster, problems);
    cubby_value *tokens = tokens_from_environment(settings->doors, problems);
    require(!settings->cluster.address || cubby_get(tokens, TOKENS_OPERATOR),
            "--replica needs CUBBY_TOKEN, the same on every replica", problems);
    return tokens;
}

static bool check_engine(const engine_settings *settings, cubby_value *problems) {
    size_t before = cubby_count(problems);
    cubby_error error;
    require(engine_settings_check(settings, &error) == 0, error.message, problems);
    require(proxy_settings_check(&settings->proxy, &error) == 0, error.message, problems);
    return cubby_count(problems) == before;
}

void service_check(const service_settings *settings, cubby_value *problems) {
    cubby_value_free(check_and_read_tokens(settings, problems));
    check_engine(&settings->engine, problems);
    net_address address;
    cubby_error error;
    if (address_parse_listen(settings->listen, &address, &error) < 0) {
        cubby_array_push_take(problems, cubby_string_printf("--listen: %s", error.message));
    }
}

static void service_free(service *served) {
    http_server_close(served->http);
    while (served->open_doors > 0) {
        size_t last = --served->open_doors;
        if (served->settings.doors[last]->close) {
            served->settings.doors[last]->close(served->door_states[last]);
        }
    }
    cluster_close(served->context.cluster);
    if (served->loop) {
        websocket_loop_free(served->loop);
    }
    if (served->context.engine) {
        engine_close(served->context.engine);
    }
    connections_free(served->connections);
    audit_free(served->audit);
    cubby_fd_clear(&served->listen_fd);
    cubby_cancel_free(served->context.draining);
    cubby_cancel_free(served->stopping);
    cubby_value_free(served->tokens);
    free(served);
}

static int claim_name(void *user, const box_key *key, cubby_error *error) {
    return cluster_claim(((service *)user)->context.cluster, key, error);
}

static void release_name(void *user, const box_key *key) {
    cluster_release(((service *)user)->context.cluster, key);
}

static int open_engine(service *served, cubby_error *error) {
    engine_settings *settings = &served->settings.engine;
    if (served->settings.audit_bytes > 0) {
        served->audit = audit_new(served->settings.audit_bytes);
        if (!served->audit) {
            return cubby_fail_memory(error);
        }
        settings->audit = audit_record;
        settings->audit_user = served->audit;
    }
    if (served->settings.cluster.address) {
        settings->claim_name = claim_name;
        settings->release_name = release_name;
        settings->name_user = served;
    }
    return engine_open(settings, &served->context.engine, error);
}

static int open_doors(service *served, cubby_error *error) {
    for (; served->settings.doors[served->open_doors]; served->open_doors++) {
        const door *next = served->settings.doors[served->open_doors];
        void **state = &served->door_states[served->open_doors];
        *state = &served->context;
        if (next->open) {
            CUBBY_TRY(next->open(&served->context, state, error));
        }
    }
    return 0;
}

static int start(service *served, cubby_error *error) {
    served->context.settings = &served->settings;
    served->context.draining = cubby_cancel_new(NULL);
    served->stopping = cubby_cancel_new(NULL);
    served->connections = connections_new(served->settings.max_connections);
    if (!served->context.draining || !served->stopping || !served->connections) {
        return cubby_fail_memory(error);
    }
    int state_fd = engine_state_fd(served->context.engine);
    CUBBY_TRY(tokens_complete(served->tokens, state_fd, served->settings.engine.state_dir, error));
    if (served->audit) {
        CUBBY_TRY(audit_start(served->audit, state_fd, served->tokens, error));
    }
    CUBBY_TRY(websocket_loop_new(&served->loop, error));
    CUBBY_TRY(cluster_open(&served->settings.cluster, served->context.engine, served->loop,
                           cubby_get_string(served->tokens, TOKENS_OPERATOR, ""),
                           &served->context.cluster, error));
    CUBBY_TRY(open_doors(served, error));
    CUBBY_TRY(http_server_open(served, &served->http, error));
    errno = pthread_create(&served->acceptor, NULL, acceptor_run, served);
    return errno == 0 ? 0 : cubby_fail_errno(error, "cannot start a thread");
}

/* Notes a failed step, and gives the code to end with. A bad setting outranks the rest. */
static int note_failure(int so_far, const cubby_error *error, cubby_value *problems) {
    cubby_array_push_take(problems, cubby_string(error->message));
    return so_far == CUBBY_INVALID ? so_far : error->code;
}

int service_open(const service_settings *settings, service **opened, cubby_value *problems) {
    cubby_error error;
    service *served = calloc(1, sizeof *served);
    if (!served) {
        cubby_fail_memory(&error);
        return note_failure(0, &error, problems);
    }
    served->settings = *settings;
    served->listen_fd = -1;
    served->tokens = check_and_read_tokens(settings, problems);
    bool engine_can_open = check_engine(&settings->engine, problems);
    int result = cubby_count(problems) > 0 ? CUBBY_INVALID : 0;
    if (listener_open(settings->listen, &served->listen_fd, &error) < 0) {
        cubby_error_prefix(&error, "--listen");
        result = note_failure(result, &error, problems);
    }
    if (engine_can_open && open_engine(served, &error) < 0) {
        result = note_failure(result, &error, problems);
    }
    if (result == 0 && start(served, &error) < 0) {
        result = note_failure(result, &error, problems);
    }
    if (result < 0) {
        service_free(served);
        return result;
    }
    *opened = served;
    return 0;
}

int service_address(const service *served, cubby_buffer *out, cubby_error *error) {
    return listener_address(served->listen_fd, out, error);
}

void service_close(service *served, cubby_wait wait) {
    cubby_cancel_set(served->context.draining);
    for (size_t i = 0; i < served->open_doors; i++) {
        if (served->settings.doors[i]->drain) {
            served->settings.doors[i]->drain(served->door_states[i], wait);
        }
    }
    if (connections_await_requests(served->connections, wait, NULL) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "cancelling the calls that are still in flight");
    }
    cubby_cancel_set(served->stopping);
    pthread_join(served->acceptor, NULL);
    cubby_fd_clear(&served->listen_fd);
    connections_await_requests(served->connections, cubby_wait_for(FAREWELL_MS), NULL);
    connections_cut(served->connections);
    service_free(served);
}
