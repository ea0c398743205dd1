/* Records are never changed once stored, so a report may share them. */
#include "tools/harness/recorder.h"

#include "tools/harness/fault.h"
#include "tools/harness/pattern.h"
#include "tools/model/placeholder.h"

#include <string.h>

static int play_model(model *kind, const model_call *call, model_sink sink, void *user,
                      cubby_error *error) {
    const recorder *self = (recorder *)kind;
    CUBBY_AUTO_VALUE cubby_value *facts = cubby_value_copy(self->scope);
    cubby_object_merge(facts, call->facts);
    model_call scripted = {call->request, facts, call->wait};
    return model_stream(self->script, &scripted, sink, user, error);
}

int recorder_init(recorder *self, const cubby_value *replies, const cubby_value *faults,
                  const cubby_value *scope, cubby_error *error) {
    *self = (recorder){.model = {.stream = play_model},
                       .scope = cubby_value_ref(scope),
                       .faults = cubby_value_ref(faults),
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER,
                       .fault_hits = calloc(cubby_count(faults) + 1, sizeof(int64_t)),
                       .applied = cubby_array(),
                       .events = cubby_array(),
                       .dropped = cubby_array(),
                       .calls = cubby_array(),
                       .timeline = cubby_array()};
    return self->fault_hits ? model_open_replies(replies, &self->script, error)
                            : cubby_fail_memory(error);
}

void recorder_clear(recorder *self) {
    model_close(self->script);
    cubby_value_free(self->scope);
    cubby_value_free(self->faults);
    cubby_value_free(self->applied);
    cubby_value_free(self->events);
    cubby_value_free(self->dropped);
    cubby_value_free(self->calls);
    cubby_value_free(self->timeline);
    free(self->fault_hits);
}

cubby_value *recorder_scope(const recorder *self, host_turn *turn) {
    cubby_value *scope = cubby_value_copy(self->scope);
    CUBBY_AUTO_VALUE cubby_value *facts = host_turn_facts(turn);
    cubby_object_merge(scope, facts);
    return scope;
}

void recorder_observe(void *user, host_turn *turn, const char *kind, const cubby_value *record) {
    (void)user;
    recorder *self = turn ? host_turn_user(turn) : NULL;
    if (!self) {
        return;
    }
    CUBBY_LOCK(&self->lock);
    if (strcmp(kind, "event") == 0) {
        cubby_array_push_take(self->events, cubby_value_ref(record));
        cubby_array_push_take(self->timeline, cubby_value_ref(record));
    } else if (strcmp(kind, "dropped") == 0) {
        cubby_array_push_take(self->dropped, cubby_value_ref(record));
    } else if (strcmp(kind, "outcome") == 0) {
        self->ended = true;
    }
    pthread_cond_broadcast(&self->changed);
}

/* Stores a call's record at `index`, or with SIZE_MAX at the end. Returns where. */
static size_t store_call(recorder *self, size_t index, const cubby_value *record) {
    CUBBY_LOCK(&self->lock);
    if (index == SIZE_MAX) {
        index = cubby_count(self->calls);
        cubby_array_push_take(self->calls, NULL);
    }
    cubby_array_set_take(self->calls, index, cubby_value_ref(record));
    cubby_array_push_take(self->timeline, cubby_value_ref(record));
    pthread_cond_broadcast(&self->changed);
    return index;
}

static int fill_fault(recorder *self, const cubby_value *value, const cubby_value *scope,
                      cubby_value **filled, cubby_error *error) {
    int code = placeholders_fill(value, scope, filled, error);
    if (code < 0 && self->mistake.code == 0) {
        cubby_fail(&self->mistake, code, "faults: %s", error->message);
    }
    return code;
}

static bool has_happened_locked(const recorder *self, const cubby_value *pattern) {
    for (size_t i = 0; i < cubby_count(self->timeline); i++) {
        if (pattern_matches(pattern, cubby_at(self->timeline, i))) {
            return true;
        }
    }
    return false;
}

/* Gives the fault for this call, filled in, or leaves NULL. */
static int choose_fault(recorder *self, host_call *call, cubby_value **chosen, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *scope = recorder_scope(self, host_call_turn(call));
    cubby_object_set_take(scope, "data", cubby_value_ref(host_call_data(call)));
    CUBBY_LOCK(&self->lock);
    for (size_t i = 0; i < cubby_count(self->faults); i++) {
        const cubby_value *fault = cubby_at(self->faults, i);
        if (!cubby_text_equals(cubby_get_text(fault, "action"), host_call_action(call))) {
            continue;
        }
        CUBBY_AUTO_VALUE cubby_value *when = NULL;
        if (cubby_get(fault, "when")) {
            CUBBY_TRY(fill_fault(self, cubby_get(fault, "when"), scope, &when, error));
        }
        const cubby_value *after = cubby_get(fault, "after");
        if (!pattern_matches(when, host_call_data(call)) ||
            (after && !has_happened_locked(self, after))) {
            continue;
        }
        int64_t past = self->fault_hits[i]++ - cubby_get_int(fault, "skip", 0);
        if (past == 0) {
            cubby_array_push_take(self->applied, cubby_value_ref(fault));
        }
        if (past >= 0 && past < cubby_get_int(fault, "times", INT64_MAX)) {
            return fill_fault(self, fault, scope, chosen, error);
        }
    }
    return 0;
}

static int answer(recorder *self, host_call *call, cubby_value **reply, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *fault = NULL;
    CUBBY_TRY(choose_fault(self, call, &fault, error));
    return fault ? fault_apply(fault, call, reply, error) : host_call_serve(call, reply, error);
}

int recorder_intercept(void *user, host_call *call, cubby_value **reply, cubby_error *error) {
    (void)user;
    recorder *self = host_call_turn(call) ? host_turn_user(host_call_turn(call)) : NULL;
    if (!self) {
        return host_call_serve(call, reply, error);
    }
    CUBBY_AUTO_VALUE cubby_value *begun =
        CUBBY_OBJECT_OF({"action", cubby_string(host_call_action(call))},
                        {"data", cubby_value_ref(host_call_data(call))});
    size_t index = store_call(self, SIZE_MAX, begun);
    int code = answer(self, call, reply, error);
    CUBBY_AUTO_VALUE cubby_value *ended = cubby_value_copy(begun);
    if (code < 0) {
        cubby_object_set_take(ended, "error", cubby_string(error->message));
    } else {
        cubby_object_set_take(ended, "reply", *reply ? cubby_value_ref(*reply) : cubby_object());
    }
    store_call(self, index, ended);
    return code;
}

int recorder_await(recorder *self, const cubby_value *pattern, cubby_wait wait,
                   cubby_error *error) {
    CUBBY_LOCK(&self->lock);
    for (size_t next = 0;;) {
        for (; next < cubby_count(self->timeline); next++) {
            if (pattern_matches(pattern, cubby_at(self->timeline, next))) {
                return 0;
            }
        }
        if (self->ended) {
            return cubby_fail(error, CUBBY_INVALID, "the turn ended with nothing matching `on`");
        }
        CUBBY_TRY(cubby_wait_cond(wait, &self->changed, &self->lock, "`on`", error));
    }
}

static cubby_value *list_tools(const cubby_value *events) {
    cubby_value *tools = cubby_array();
    CUBBY_AUTO_VALUE cubby_value *places = cubby_object();
    for (size_t i = 0; i < cubby_count(events); i++) {
        cubby_text type = cubby_get_text(cubby_at(events, i), "type");
        const cubby_value *data = cubby_get(cubby_at(events, i), "data");
        cubby_text id = cubby_get_text(data, "tool_call_id");
        const cubby_value *place = cubby_get_text_key(places, id);
        if (cubby_text_equals(type, "tool.call.started")) {
            cubby_object_set_text_take(places, id, cubby_int((int64_t)cubby_count(tools)));
            cubby_array_push_take(
                tools,
                CUBBY_OBJECT_OF({"id", cubby_string_text(id)},
                                {"name", cubby_value_ref(cubby_get(data, "tool_name"))},
                                {"parameters", cubby_value_ref(cubby_get(data, "parameters"))}));
        } else if (cubby_text_equals(type, "tool.call.completed") && place) {
            size_t index = (size_t)cubby_as_int(place, 0);
            cubby_value *tool = cubby_value_copy(cubby_at(tools, index));
            cubby_object_set_take(tool, "result", cubby_value_ref(cubby_get(data, "result")));
            cubby_object_set_take(tool, "error", cubby_value_ref(cubby_get(data, "error")));
            cubby_array_set_take(tools, index, tool);
        }
    }
    return tools;
}

int recorder_report(recorder *self, cubby_value *observed, cubby_error *error) {
    CUBBY_LOCK(&self->lock);
    cubby_value *requests = cubby_array();
    const cubby_value *last = NULL;
    CUBBY_AUTO_VALUE cubby_value *earlier = NULL;
    for (size_t i = 0; i < cubby_count(self->calls); i++) {
        const cubby_value *call = cubby_at(self->calls, i);
        if (cubby_text_starts_with(cubby_get_text(call, "action"), "invoke_llm")) {
            last = cubby_get(call, "data");
            placeholder_note_request(last, &earlier);
            cubby_array_push_take(requests, cubby_value_ref(last));
        }
    }
    CUBBY_AUTO_VALUE cubby_value *seen = CUBBY_OBJECT_OF(
        {"events", cubby_value_copy(self->events)}, {"dropped", cubby_value_copy(self->dropped)},
        {"calls", cubby_value_copy(self->calls)}, {"requests", requests},
        {"tools", list_tools(self->events)}, {"results", placeholder_results(last, earlier)});
    cubby_object_merge(observed, seen);
    return self->mistake.code < 0
               ? cubby_fail(error, self->mistake.code, "%s", self->mistake.message)
               : 0;
}
