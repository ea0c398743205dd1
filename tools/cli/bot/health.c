/* libmicrohttpd reads the requests, with a thread for each connection. */
#include "tools/cli/bot/health.h"

#include "box/doors/doors.h"
#include "box/service/microhttpd.h"
#include "box/service/status_routes.h"
#include "box/service/tokens.h"
#include "sdk/core/file.h"
#include "sdk/net/listener.h"

#include <cubby/log.h>
#include <fcntl.h>
#include <string.h>

#define MAX_CONNECTIONS 64U
#define SILENCE_SECONDS 10U
#define BOXES_TIMEOUT_MS 10000
#define MAX_BODY_BYTES (1 << 20)

struct health {
    bot_metrics *metrics;
    host *host;
    cubby_value *tokens;
    int fd;
    struct MHD_Daemon *daemon;
};

typedef struct probe {
    const health *health;
    bool authorised;
    cubby_buffer body;
    const char *type;
} probe;

static unsigned answer_health(probe *self) {
    const host_options *options = &self->health->metrics->config->host;
    for (size_t i = 0; i < options->account_count; i++) {
        if (!host_is_listening(self->health->host, options->accounts[i].name)) {
            cubby_buffer_printf(&self->body, "%s is not listening\n", options->accounts[i].name);
        }
    }
    if (self->body.size > 0) {
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    }
    cubby_buffer_append_string(&self->body, "ok\n");
    return MHD_HTTP_OK;
}

static unsigned answer_ready(probe *self) {
    cubby_wait wait = cubby_wait_for(BOXES_TIMEOUT_MS);
    client *boxes = NULL;
    cubby_error error;
    if (host_boxes(self->health->host, wait, &boxes, &error) == 0 &&
        client_check_boxes(boxes, wait, &error) == 0) {
        return answer_health(self);
    }
    cubby_buffer_printf(&self->body, "%s\n",
                        self->authorised ? error.message
                                         : "boxes cannot run; `cubby bot check` says why");
    return MHD_HTTP_SERVICE_UNAVAILABLE;
}

static unsigned answer_metrics(probe *self) {
    cubby_error error;
    if (!self->authorised) {
        cubby_buffer_append_string(&self->body, "the token is missing or wrong\n");
        return MHD_HTTP_UNAUTHORIZED;
    }
    if (bot_metrics_write(self->health->metrics, self->health->host, &self->body, &error) < 0) {
        cubby_buffer_clear(&self->body);
        cubby_buffer_printf(&self->body, "%s\n", error.message);
        return MHD_HTTP_INTERNAL_SERVER_ERROR;
    }
    self->type = METRICS_TYPE;
    return MHD_HTTP_OK;
}

static unsigned answer(probe *self, const char *method, const char *path) {
    static const struct {
        const char *path;
        unsigned (*answer)(probe *self);
    } routes[] = {
        {"/healthz", answer_health}, {"/readyz", answer_ready}, {"/metrics", answer_metrics}};
    bool reads = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    for (size_t i = 0; reads && i < CUBBY_COUNT(routes); i++) {
        if (strcmp(path, routes[i].path) == 0) {
            return routes[i].answer(self);
        }
    }
    cubby_buffer_append_string(&self->body, "GET /healthz, /readyz or /metrics\n");
    return MHD_HTTP_NOT_FOUND;
}

static enum MHD_Result read_header(void *user, enum MHD_ValueKind kind, const char *name,
                                   const char *value) {
    (void)kind;
    probe *self = user;
    const cubby_value *tokens = self->health->tokens;
    if (strcasecmp(name, "Authorization") == 0 && value && strncasecmp(value, "Bearer ", 7) == 0) {
        cubby_text token = cubby_text_trim(cubby_text_of(value + 7));
        self->authorised = token_matches(token, cubby_get_string(tokens, TOKENS_OPERATOR, "")) ||
                           token_matches(token, cubby_get_string(tokens, status_routes.name, ""));
    }
    return MHD_YES;
}

static enum MHD_Result on_request(void *user, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, /* NOLINT(readability-non-const-parameter) */
                                  void **state) {
    (void)version, (void)upload, (void)upload_size, (void)state;
    probe self = {user, .body = cubby_buffer_init(MAX_BODY_BYTES), "text/plain; charset=utf-8"};
    microhttpd.get_connection_values(connection, MHD_HEADER_KIND, read_header, &self);
    unsigned status = answer(&self, method, path);
    struct MHD_Response *response = microhttpd.create_response_from_buffer(
        self.body.size, self.body.data, MHD_RESPMEM_MUST_COPY);
    cubby_buffer_clear(&self.body);
    if (!response) {
        return MHD_NO;
    }
    microhttpd.add_response_header(response, "Content-Type", self.type);
    enum MHD_Result queued = microhttpd.queue_response(connection, status, response);
    microhttpd.destroy_response(response);
    return queued;
}

static int set_up(health *self, cubby_error *error) {
    const bot_config *config = self->metrics->config;
    CUBBY_AUTO_VALUE cubby_value *problems = cubby_array();
    self->tokens = tokens_from_environment(all_doors, problems);
    if (cubby_count(problems) > 0) {
        return cubby_fail(error, CUBBY_INVALID, "%s", cubby_as_text(cubby_at(problems, 0)).data);
    }
    CUBBY_AUTO_CLOSE int state_fd = -1;
    CUBBY_TRY(folder_open_made(AT_FDCWD, config->host.state_dir, 0700, &state_fd, error));
    CUBBY_TRY(microhttpd_load(error));
    CUBBY_TRY(listener_open(config->listen, &self->fd, error));
    return tokens_complete(self->tokens, state_fd, config->host.state_dir, error);
}

int health_open(bot_metrics *metrics, health **opened, cubby_error *error) {
    health *self = malloc(sizeof *self);
    if (!self) {
        return cubby_fail_memory(error);
    }
    *self = (health){metrics, .fd = -1};
    if (set_up(self, error) < 0) {
        health_close(self);
        return cubby_error_prefix(error, "listen");
    }
    *opened = self;
    return 0;
}

int health_start(health *self, host *host, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer address = cubby_buffer_init(8192);
    CUBBY_TRY(listener_address(self->fd, &address, error));
    self->host = host;
    self->daemon = microhttpd.start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
        on_request, self, MHD_OPTION_LISTEN_SOCKET, self->fd, MHD_OPTION_CONNECTION_LIMIT,
        MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, SILENCE_SECONDS, MHD_OPTION_END);
    if (!self->daemon) {
        return cubby_fail_errno(error, "cannot start the HTTP server");
    }
    self->fd = -1; /* The server closes it. */
    cubby_log(CUBBY_LOG_INFO, "health and metrics are on %s", cubby_buffer_text(&address).data);
    return 0;
}

void health_close(health *self) {
    if (!self) {
        return;
    }
    if (self->daemon) {
        microhttpd.stop_daemon(self->daemon);
    }
    cubby_fd_clear(&self->fd);
    cubby_value_free(self->tokens);
    free(self);
}
