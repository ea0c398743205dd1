/* The routes that supervisors ask: /healthz, /readyz and /metrics. */
#include "box/service/status_routes.h"

#include "box/service/request.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

enum {
    READY_TIMEOUT_MS = 10000,
    MAX_METRICS_BYTES = 1 << 20,
    MAX_NAME_BYTES = 256,
};

static int answer_health(void *state, door_request *request, cubby_error *error) {
    (void)state;
    return door_reply(request, 200, PLAIN_TEXT, cubby_text_of("ok\n"), error);
}

static int answer_ready(void *state, door_request *request, cubby_error *error) {
    const door_context *context = state;
    if (cubby_cancel_is_set(context->draining)) {
        return door_refuse(request, 503, error, "the service is stopping");
    }
    if (context->cluster && cluster_check(context->cluster, error) < 0) {
        return door_refuse(request, 503, error, "%s",
                           door_is_authorised(request) ? error->message
                                                       : "the other replicas refuse this volume");
    }
    cubby_wait wait = cubby_wait_within(door_wait(request), READY_TIMEOUT_MS);
    if (engine_check(context->engine, wait, error) < 0) {
        return door_refuse(request, 503, error, "%s",
                           door_is_authorised(request)
                               ? error->message
                               : "boxes cannot run here; `cubby doctor` says why");
    }
    return answer_health(state, request, error);
}

void metrics_write(cubby_buffer *out, const char *prefix, const cubby_value *figures,
                   const char *suffix) {
    for (size_t i = 0; i < cubby_count(figures); i++) {
        const cubby_value *figure = cubby_at(figures, i);
        if (!cubby_value_is(figure, CUBBY_INT)) {
            continue;
        }
        CUBBY_AUTO_BUFFER cubby_buffer name = cubby_buffer_init(MAX_NAME_BYTES);
        cubby_buffer_printf(&name, "cubby_%s_%s%s", prefix, cubby_key_at(figures, i).data, suffix);
        cubby_text text = cubby_buffer_text(&name);
        cubby_buffer_printf(out, "# TYPE %s %s\n%s %lld\n", text.data,
                            cubby_text_ends_with(text, "_total") ? "counter" : "gauge", text.data,
                            (long long)cubby_as_int(figure, 0));
    }
}

static void write_engine(cubby_buffer *out, engine *boxes) {
    CUBBY_AUTO_VALUE cubby_value *status = engine_status(boxes);
    metrics_write(out, "engine", status, "");
    metrics_write(out, "engine", cubby_get(status, "counters"), "_total");
    CUBBY_AUTO_VALUE cubby_value *traffic = proxy_counters(engine_proxy(boxes));
    CUBBY_AUTO_VALUE cubby_value *named =
        CUBBY_OBJECT_OF({"allowed_total", cubby_value_ref(cubby_get(traffic, "allowed"))},
                        {"denied_total", cubby_value_ref(cubby_get(traffic, "denied"))},
                        {"connections", cubby_value_ref(cubby_get(traffic, "open_connections"))});
    metrics_write(out, "proxy", named, "");
    const cubby_value *limits = cubby_get(status, "limits");
    cubby_buffer_append_string(out, "# TYPE cubby_engine_limit_hard gauge\n");
    for (size_t i = 0; i < cubby_count(limits); i++) {
        cubby_buffer_printf(out, "cubby_engine_limit_hard{limit=\"%s\"} %d\n",
                            cubby_key_at(limits, i).data,
                            cubby_text_equals(cubby_as_text(cubby_at(limits, i)), "hard"));
    }
}

static int answer_metrics(void *state, door_request *request, cubby_error *error) {
    (void)state;
    service *served = request->service;
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_METRICS_BYTES);
    cubby_buffer_append_string(&out, METRICS_BUILD_INFO);
    CUBBY_AUTO_VALUE cubby_value *own = connections_metrics(served->connections);
    cubby_object_set_take(own, "unauthorised_total", cubby_int(served->unauthorised_total));
    cubby_object_set_take(own, "refused_busy_total", cubby_int(served->busy_total));
    cubby_object_set_take(own, "forwarded_total", cubby_int(served->forwarded_total));
    metrics_write(&out, "service", own, "");
    write_engine(&out, served->context.engine);
    for (size_t i = 0; served->settings.doors[i]; i++) {
        if (served->settings.doors[i]->metrics) {
            CUBBY_AUTO_VALUE cubby_value *figures =
                served->settings.doors[i]->metrics(served->door_states[i]);
            metrics_write(&out, served->settings.doors[i]->name, figures, "");
        }
    }
    CUBBY_TRY(cubby_buffer_check(&out, "the metrics", error));
    return door_reply(request, 200, METRICS_TYPE, cubby_buffer_text(&out), error);
}

static const door_route routes[] = {
    {"GET", "/healthz", answer_health, .open = true},
    {"GET", "/readyz", answer_ready, .open = true},
    {"GET", "/metrics", answer_metrics},
    {0},
};

const door status_routes = {.name = "metrics", .routes = routes};
