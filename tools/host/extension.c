/* The host's extensions: their life, and what they give a turn. */
#include "tools/host/internal.h"

#include <assert.h>

#define EACH_EXTENSION(each, host)                                 \
    for (__auto_type(each) = &(host)->options.extensions.items[0]; \
         (each) < (host)->options.extensions.items + (host)->options.extensions.count; (each)++)

void host_extensions_add(host_extensions *self, host_extension added) {
    assert(self->count < HOST_MAX_EXTENSIONS);
    self->items[self->count++] = added;
}

void host_extensions_clear(host_extensions *self) {
    while (self->count > 0) {
        const host_extension *last = &self->items[--self->count];
        if (last->type->close) {
            last->type->close(last->user);
        }
    }
}

void host_findings_add_take(cubby_value *findings, const char *name, const char *status,
                            cubby_value *detail) {
    cubby_array_push_take(findings,
                          CUBBY_OBJECT_OF({"name", cubby_string(name)},
                                          {"status", cubby_string(status)}, {"detail", detail}));
}

void *host_extensions_find(const host_extensions *self, const host_extension_type *type) {
    for (size_t i = 0; i < self->count; i++) {
        if (self->items[i].type == type) {
            return self->items[i].user;
        }
    }
    return NULL;
}

void *host_extension_find(const host *host, const host_extension_type *type) {
    return host_extensions_find(&host->options.extensions, type);
}

int extensions_start(host *host, cubby_error *error) {
    EACH_EXTENSION (each, host) {
        CUBBY_TRY(each->type->start ? each->type->start(each->user, host, error) : 0);
    }
    return 0;
}

void extensions_stop(host *host) {
    EACH_EXTENSION (each, host) {
        if (each->type->stop) {
            each->type->stop(each->user);
        }
    }
}

int extensions_admit(host_turn *turn, cubby_error *error) {
    EACH_EXTENSION (each, turn->host) {
        CUBBY_TRY(each->type->admit ? each->type->admit(each->user, turn, error) : 0);
    }
    return 0;
}

void extensions_chat_closed(host *host, const chat_name *name) {
    EACH_EXTENSION (each, host) {
        if (each->type->chat_closed) {
            each->type->chat_closed(each->user, name);
        }
    }
}

static void grant(host_turn *turn, size_t extension, const cubby_value *tool,
                  const cubby_value *operations, cubby_value *granted) {
    const char *name = cubby_get_string(tool, "name", "");
    if (grants_find(granted, "tool_name", cubby_text_of(name)) ||
        !scope_allows_tool(turn, name, cubby_get_string(tool, "group", NULL))) {
        return;
    }
    cubby_object_set_take(
        turn->offered, name,
        CUBBY_OBJECT_OF({"extension", cubby_int((int64_t)extension)},
                        {"title", cubby_string(cubby_get_string(tool, "title", name))},
                        {"changes", cubby_bool(cubby_get_bool(tool, "changes", true))}));
    cubby_array_push_take(
        granted,
        CUBBY_OBJECT_OF({"tool_name", cubby_string(name)}, {"tool_type", cubby_string("host")},
                        {"source", cubby_get(tool, "source")
                                       ? cubby_value_ref(cubby_get(tool, "source"))
                                       : NULL},
                        {"uses_box", cubby_get(tool, "uses_box") ? cubby_bool(true) : NULL},
                        {"description", cubby_value_ref(cubby_get(tool, "description"))},
                        {"operations", cubby_value_ref(operations)},
                        {"parameters", cubby_value_ref(cubby_get(tool, "parameters"))}));
}

void extensions_offer(host_turn *turn, const cubby_value *operations, cubby_value *granted,
                      cubby_value *skills, cubby_wait wait) {
    EACH_EXTENSION (each, turn->host) {
        CUBBY_AUTO_VALUE cubby_value *tools = cubby_array();
        if (each->type->offer) {
            each->type->offer(each->user, turn, &(host_offer){tools, skills, turn->notes}, wait);
        }
        for (size_t i = 0; i < cubby_count(tools); i++) {
            grant(turn, (size_t)(each - turn->host->options.extensions.items), cubby_at(tools, i),
                  operations, granted);
        }
    }
}

int extensions_call(host_call *call, const char *name, const cubby_value *parameters,
                    cubby_value **reply, cubby_error *error) {
    const cubby_value *offered = cubby_get(call->turn->offered, name);
    if (call->host->options.confirm && cubby_get_bool(offered, "changes", true)) {
        CUBBY_AUTO_VALUE cubby_value *shown =
            CUBBY_OBJECT_OF({"tool", cubby_value_ref(cubby_get(offered, "title"))},
                            {"arguments", cubby_value_ref(parameters)});
        if (!question_ask(call->turn, shown, call->wait)) {
            CUBBY_TRY(cubby_wait_check(call->wait, "the user's answer", error));
            return cubby_fail(error, CUBBY_DENIED, "the user refused this action");
        }
    }
    const host_extension *owner =
        &call->host->options.extensions.items[cubby_get_int(offered, "extension", 0)];
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    CUBBY_TRY(owner->type->call(owner->user, call, name, parameters, &result, error));
    *reply = CUBBY_OBJECT_OF({"result", CUBBY_MOVE(result)});
    return 0;
}
