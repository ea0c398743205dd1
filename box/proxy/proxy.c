/* The proxy's settings, the variables that point a box at it, and the roots that a box trusts. */
#include "box/proxy/message.h"
#include "box/proxy/pattern.h"
#include "box/proxy/rules.h"
#include "box/proxy/shared.h"
#include "sdk/core/file.h"

#include <cubby/log.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define TRUST_FILE "proxy-roots.crt"

/* A box's own servers. */
#define DIRECT_HOSTS "localhost,127.0.0.1,::1"

static const char *const proxy_variables[] = {"HTTP_PROXY", "HTTPS_PROXY", "http_proxy",
                                              "https_proxy"};
static const char *const trust_variables[] = {"SSL_CERT_FILE",  "REQUESTS_CA_BUNDLE",
                                              "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
                                              "PIP_CERT",       "NODE_EXTRA_CA_CERTS"};

static int mirror_parse(const char *flag, const char *url, endpoint *place, bool *is_https,
                        cubby_error *error) {
    cubby_text user;
    if (!url_parse(url, place, is_https, &user)) {
        return cubby_fail(error, CUBBY_INVALID, "%s must be an http:// or https:// URL", flag);
    }
    if (user.size > 0) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s holds a password, which every box could read: give it in a "
                          "credential rule instead",
                          flag);
    }
    if (strcmp(place->host, "localhost") == 0 || strcmp(place->host, "127.0.0.1") == 0 ||
        strcmp(place->host, "::1") == 0) {
        return cubby_fail(error, CUBBY_INVALID,
                          "%s names %s, which in a box is the box itself: serve the mirror on "
                          "another address, such as 127.0.0.2",
                          flag, place->host);
    }
    return 0;
}

static int mirror_check(const char *flag, const char *url, cubby_error *error) {
    return url == NULL ? 0 : mirror_parse(flag, url, &(endpoint){0}, &(bool){false}, error);
}

static int upstream_check(const char *url, cubby_error *error) {
    bool is_https = false;
    if (url != NULL && (!url_parse(url, &(endpoint){0}, &is_https, &(cubby_text){0}) || is_https)) {
        return cubby_fail(error, CUBBY_INVALID,
                          "--upstream-proxy must look like http://[USER:PASSWORD@]HOST:PORT");
    }
    return 0;
}

static int ports_check(const cubby_value *ports, cubby_error *error) {
    for (size_t i = 0; i < cubby_count(ports); i++) {
        cubby_text text = cubby_as_text(cubby_at(ports, i));
        unsigned port;
        if (!number_parse(text, 65535, &port) || port == 0) {
            return cubby_fail(error, CUBBY_INVALID,
                              "--allow-port wants a number from 1 to 65535, not \"%.50s\"",
                              text.data);
        }
    }
    return 0;
}

int proxy_settings_check(const proxy_settings *settings, cubby_error *error) {
    cubby_error causes[6] = {0};
    patterns_check(settings->allow_private, "--allow-private", &causes[0]);
    ports_check(settings->ports, &causes[1]);
    upstream_check(settings->upstream, &causes[2]);
    mirror_check("--pip-mirror", settings->pip_mirror, &causes[3]);
    mirror_check("--npm-mirror", settings->npm_mirror, &causes[4]);
    if (tls_check_roots(settings->extra_roots, &causes[5]) < 0) {
        cubby_error_prefix(&causes[5], "--extra-roots");
    }
    CUBBY_AUTO_BUFFER cubby_buffer all = cubby_buffer_init(sizeof causes);
    for (size_t i = 0; i < CUBBY_COUNT(causes); i++) {
        if (causes[i].code < 0) {
            cubby_buffer_printf(&all, "%s%s", all.size > 0 ? "\n" : "", causes[i].message);
        }
    }
    return all.size == 0 ? 0 : cubby_fail(error, CUBBY_INVALID, "%s", all.data);
}

/* Naming a mirror lists it, so it may be on a private address. */
static void mirror_add(proxy *self, const char *url, const char *variable,
                       const char *plain_variable) {
    endpoint place;
    bool is_https;
    if (url == NULL || mirror_parse("", url, &place, &is_https, NULL) < 0) {
        return;
    }
    cubby_array_push_take(self->allow_private, cubby_string(endpoint_show(&place).text));
    cubby_object_set_take(self->variables, variable, cubby_string(url));
    if (!is_https && plain_variable != NULL) {
        cubby_object_set_take(self->variables, plain_variable, cubby_string(place.host));
    }
}

int proxy_new(const proxy_settings *settings, int state_fd, proxy **made, cubby_error *error) {
    CUBBY_TRY(proxy_settings_check(settings, error));
    proxy *self = malloc(sizeof *self);
    if (self == NULL) {
        return cubby_fail_memory(error);
    }
    *self = (proxy){
        .settings = *settings,
        .allow_private = cubby_count(settings->allow_private) > 0
                             ? cubby_value_copy(settings->allow_private)
                             : cubby_array(),
        .variables = CUBBY_OBJECT_OF({"NO_PROXY", cubby_string(DIRECT_HOSTS)},
                                     {"no_proxy", cubby_string(DIRECT_HOSTS)},
                                     {"NODE_USE_ENV_PROXY", cubby_string("1")}),
        .state_fd = state_fd,
        .trust_mutex = PTHREAD_MUTEX_INITIALIZER,
        .trust_fd = -1,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .idle = PTHREAD_COND_INITIALIZER,
        .epoll_fd = -1,
        .closing = cubby_cancel_new(NULL),
    };
    self->settings.allow_private = self->allow_private;
    for (size_t i = 0; i < CUBBY_COUNT(proxy_variables); i++) {
        cubby_object_set_take(self->variables, proxy_variables[i],
                              cubby_string_printf("http://127.0.0.1:%d", PROXY_PORT));
    }
    mirror_add(self, settings->pip_mirror, "PIP_INDEX_URL", "PIP_TRUSTED_HOST");
    mirror_add(self, settings->npm_mirror, "npm_config_registry", NULL);
    if (self->closing == NULL || cubby_value_failed(self->variables)) {
        proxy_free(self);
        return cubby_fail_memory(error);
    }
    *made = self;
    return 0;
}

void proxy_free(proxy *self) {
    if (self == NULL) {
        return;
    }
    gates_finish(self);
    tls_free(self->tls);
    cubby_fd_clear(&self->trust_fd);
    cubby_fd_clear(&self->epoll_fd);
    cubby_cancel_free(self->closing);
    cubby_value_free(self->variables);
    cubby_value_free(self->allow_private);
    free(self);
}

static int trust_open(proxy *self, cubby_error *error) {
    if (self->trust_fd < 0) {
        self->trust_fd = openat(self->state_fd, TRUST_FILE,
                                O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    }
    return self->trust_fd < 0 || fchmod(self->trust_fd, 0644) < 0
               ? cubby_fail_errno(error, "cannot write " TRUST_FILE " in the state folder")
               : 0;
}

int proxy_trust_bundle(proxy *self, int *fd, cubby_error *error) {
    CUBBY_LOCK(&self->trust_mutex);
    int result = self->trust_fd < 0 ? trust_open(self, error) : 0;
    *fd = self->trust_fd;
    return result;
}

/* Written in place, because warm boxes have this very file mounted. */
static int trust_fill(proxy *self, tls *authority, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer roots = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(trust_open(self, error));
    CUBBY_TRY(tls_write_roots(authority, &roots, error));
    lseek(self->trust_fd, 0, SEEK_SET);
    return fd_write_all(self->trust_fd, cubby_buffer_text(&roots), cubby_wait_forever(), TRUST_FILE,
                        error);
}

int proxy_tls(proxy *self, tls **shared, cubby_error *error) {
    CUBBY_LOCK(&self->trust_mutex);
    int result = 0;
    if (self->tls == NULL) {
        CUBBY_TRY(tls_new(self->settings.extra_roots, &self->tls, error));
        result = trust_fill(self, self->tls, error);
    }
    if (result < 0) {
        tls_free(CUBBY_MOVE(self->tls));
    }
    *shared = self->tls;
    return result;
}

cubby_value *proxy_environment(proxy *self, const cubby_value *policy) {
    if (proxy_policy_is_off(policy)) {
        return cubby_object();
    }
    cubby_value *environment = cubby_value_copy(self->variables);
    const cubby_value *rules = cubby_get(policy, "rules");
    rules_add_environment(rules, environment);
    if (self->settings.extra_roots == NULL && !rules_cover(rules, NULL)) {
        return environment;
    }
    cubby_error error;
    tls *authority = NULL;
    if (proxy_tls(self, &authority, &error) < 0) {
        cubby_log(CUBBY_LOG_ERROR, "%s", error.message);
        return environment;
    }
    for (size_t i = 0; i < CUBBY_COUNT(trust_variables); i++) {
        cubby_object_set_take(environment, trust_variables[i], cubby_string(PROXY_TRUST_PATH));
    }
    /* Chromium reads none of those. */
    cubby_buffer pin = cubby_buffer_init(64);
    tls_write_pin(authority, &pin);
    cubby_object_set_take(environment, "CUBBY_PROXY_PIN", cubby_string_take(&pin));
    return environment;
}

cubby_value *proxy_counters(proxy *self) {
    CUBBY_LOCK(&self->mutex);
    return CUBBY_OBJECT_OF({"allowed", cubby_int(self->allowed)},
                           {"denied", cubby_int(self->denied)},
                           {"open_connections", cubby_int(self->open_connections)});
}
