/* Keeps the list in the host's state, so that a later turn can wait for a command or stop it. */
#include "plugin/commands/running.h"

#include "plugin/commands/label.h"
#include "plugin/memory/store.h"

#include <cubby/encoding.h>

#define REMEMBERED_SEC 3600
#define SETTLE_MS 4000
#define STOP_MS 30000

static const struct store_name STORED = {"running", 1, .lasts = true};

static struct link *link_of(const struct running *running) {
    return running->sandbox->box->link;
}

const cubby_value *running_terms(const struct running *running) {
    const cubby_value *terms = cubby_get_path(link_of(running)->context, "runtime.metadata.jobs");
    return cubby_value_is(terms, CUBBY_OBJECT) ? terms : NULL;
}

static const cubby_value *conversation_of(const struct running *running) {
    return cubby_get_path(link_of(running)->context, "conversation.conversation_id");
}

bool running_began_here(const struct running *running, const cubby_value *command) {
    const cubby_value *where = cubby_get(command, "conversation");
    return !where || cubby_value_equals(where, conversation_of(running));
}

static bool may_be_running(const struct running *running, const cubby_value *command) {
    const cubby_value *names = cubby_get(running_terms(running), "running");
    if (!names || !cubby_get(command, "name")) {
        int64_t age_s = cubby_epoch_ms() / 1000 - cubby_get_int(command, "began_s", 0);
        return age_s < settings_command_limit_s(running->sandbox->box->settings) + REMEMBERED_SEC;
    }
    bool is_listed = false;
    for (size_t i = 0; i < cubby_count(names); i++) {
        is_listed |= cubby_value_equals(cubby_at(names, i), cubby_get(command, "name"));
    }
    return is_listed;
}

void running_init(struct running *running, struct sandbox *sandbox) {
    *running = (struct running){sandbox, cubby_array(), cubby_array()};
    const cubby_value *stored = sandbox->box->needed ? store_get(link_of(running), &STORED) : NULL;
    for (size_t i = 0; i < cubby_count(stored); i++) {
        const cubby_value *command = cubby_at(stored, i);
        if (may_be_running(running, command)) {
            cubby_array_push_take(running->list, cubby_value_copy(command));
        }
    }
}

void running_store(struct running *running) {
    CUBBY_AUTO_VALUE cubby_value *list = cubby_array();
    for (size_t i = 0; i < cubby_count(running->list); i++) {
        cubby_value *command = cubby_value_copy(cubby_at(running->list, i));
        cubby_object_set_take(command, "earlier", cubby_bool(true));
        cubby_array_push_take(list, command);
    }
    struct link *link = link_of(running);
    const cubby_value *stored = store_get(link, &STORED);
    cubby_error error = {0};
    if (running->sandbox->box->needed && store_is_there(link) &&
        cubby_count(list) + cubby_count(stored) > 0 && !cubby_value_equals(list, stored) &&
        store_set(link, &STORED, list, &error) < 0) {
        box_log(running->sandbox->box, "could not note its running commands:", error.message);
    }
}

void running_clear(struct running *running) {
    cubby_request_clear(&running->open);
    cubby_value_clear(&running->list);
    cubby_value_clear(&running->servers);
}

static const cubby_value *actor_of(const struct running *running, const char *path) {
    return cubby_get_path(cubby_get(link_of(running)->context, "actor"), path);
}

bool running_may_stop(const struct running *running, const cubby_value *command) {
    const cubby_value *by = cubby_get(command, "by");
    return !by || cubby_as_bool(actor_of(running, "metadata.is_admin"), true) ||
           cubby_value_equals(by, actor_of(running, "actor_id"));
}

bool running_has_stoppable(const struct running *running) {
    bool any = false;
    for (size_t i = 0; i < cubby_count(running->list); i++) {
        any |= running_may_stop(running, cubby_at(running->list, i));
    }
    return any;
}

const cubby_value *running_add(struct running *running, const char *tool, cubby_text text,
                               bool is_job) {
    char name[17];
    cubby_random_hex(name, sizeof name);
    const cubby_value *last = cubby_at(running->list, cubby_count(running->list) - 1);
    cubby_value *command = CUBBY_OBJECT_OF(
        {"number", cubby_int(cubby_get_int(last, "number", 0) + 1)}, {"tool", cubby_string(tool)},
        {"text", command_label(tool, text)}, {"began_s", cubby_int(cubby_epoch_ms() / 1000)},
        {"name", is_job ? cubby_string(name) : NULL},
        {"conversation", running_terms(running) ? cubby_value_ref(conversation_of(running)) : NULL},
        {"by", actor_of(running, "metadata.is_admin")
                   ? cubby_value_ref(actor_of(running, "actor_id"))
                   : NULL});
    cubby_array_push_take(running->list, command);
    return cubby_at(running->list, cubby_count(running->list) - 1);
}

void running_remove(struct running *running, const cubby_value *command) {
    for (size_t i = 0; i < cubby_count(running->list); i++) {
        if (cubby_at(running->list, i) == command) {
            cubby_array_remove(running->list, i, 1);
        }
    }
}

void running_note_promise(const cubby_value *command, const cubby_value *result) {
    CUBBY_AUTO_VALUE cubby_value *listed = cubby_value_ref(command);
    if (cubby_value_is(cubby_get(result, "reported"), CUBBY_BOOL)) {
        cubby_object_set_take(listed, "reported", cubby_value_ref(cubby_get(result, "reported")));
    }
}

const cubby_value *running_latest(const struct running *running) {
    for (size_t i = cubby_count(running->list); i-- > 0;) {
        if (!cubby_get(cubby_at(running->list, i), "earlier")) {
            return cubby_at(running->list, i);
        }
    }
    return NULL;
}

int running_follow(struct running *running, const cubby_value *command, int64_t wait_s,
                   enum follow_aim aim, struct command_call *call, cubby_error *error) {
    bool stop = aim == FOLLOW_STOP, peeks = aim == FOLLOW_PEEK && running_terms(running);
    const char *tool = cubby_get_string(command, "tool", "");
    const cubby_value *name = cubby_get(command, "name");
    if (name) {
        cubby_value *job =
            CUBBY_OBJECT_OF({"name", cubby_value_ref(name)}, {"wait_sec", cubby_int(wait_s)},
                            {"stop", cubby_bool(stop)}, {"peek", peeks ? cubby_bool(true) : NULL});
        return command_call_init_take(call, running->sandbox, tool, NULL, job, error);
    }
    CUBBY_AUTO_VALUE cubby_value *poll =
        CUBBY_OBJECT_OF({"command", cubby_string(stop ? "ctrl+c" : "")},
                        {"blocking", cubby_bool(false)}, {"wait_sec", cubby_int(wait_s)});
    CUBBY_TRY(command_call_init_take(call, running->sandbox, tool, poll, NULL, error));
    cubby_object_set_take(call->request.data, "housekeeping", cubby_bool(true));
    return 0;
}

void running_let_go(struct running *running, struct command_call *call) {
    if (box_is_in_langbot(running->sandbox->box)) {
        running->open_starts = call->starts;
        cubby_request_clear(&running->open);
        running->open = call->request;
        call->request = (cubby_request){0};
    }
}

/* An earlier turn's command can be reached only through the box, which this run has not used. */
static void bind_after_stop(struct box *box) {
    link_stop_listening(box->link, false);
    bool stopped = box->link->stopped;
    box->link->stopped = false;
    cubby_error error = {0};
    box_prepare(box, &error);
    box->link->stopped = stopped;
}

/* Hours of work must not go with a stop that was meant for one answer. Gives those to settle. */
static cubby_value *without_spared(const struct running *running, enum settlement how) {
    cubby_value *commands = cubby_array();
    for (size_t i = 0; i < cubby_count(running->list); i++) {
        CUBBY_AUTO_VALUE cubby_value *command = cubby_value_ref(cubby_at(running->list, i));
        if (how != SETTLE_STOP_RUN || !cubby_get(command, "earlier") ||
            !cubby_get_bool(command, "reported", false)) {
            cubby_array_push_take(commands, CUBBY_MOVE(command));
        } else if (running_may_stop(running, command)) {
            cubby_object_remove(command, "earlier"); /* So that the chat is told. */
        }
    }
    return commands;
}

cubby_value *running_settle(struct running *running, enum settlement how) {
    bool stop = how != SETTLE_LOOK;
    struct link *link = link_of(running);
    CUBBY_AUTO_VALUE cubby_value *commands = without_spared(running, how);
    size_t count = cubby_count(commands) < LINK_MAX_CALLS ? cubby_count(commands) : LINK_MAX_CALLS;
    if (stop && count > 0 && running_has_stoppable(running) && !running->sandbox->box->id) {
        bind_after_stop(running->sandbox->box);
    }
    struct command_call calls[LINK_MAX_CALLS] = {0};
    cubby_wait wait = link_past_stop(link, stop ? STOP_MS : SETTLE_MS);
    for (size_t i = 0; i < count; i++) {
        const cubby_value *command = cubby_at(commands, i);
        if ((stop ? running_may_stop(running, command) : !cubby_get(command, "earlier")) &&
            running_follow(running, command, 0, stop ? FOLLOW_STOP : FOLLOW_PEEK, &calls[i],
                           NULL) == 0) {
            cubby_request_send(&calls[i].request, link->run, wait);
        }
    }
    cubby_value *ended = cubby_array();
    for (size_t i = 0; i < count; i++) {
        CUBBY_AUTO_VALUE cubby_value *result = NULL;
        cubby_error error = {0};
        if (calls[i].request.action) {
            CUBBY_AUTO_VALUE cubby_value *command = cubby_value_ref(cubby_at(commands, i));
            command_call_finish(&calls[i], wait, &result, &error);
            cubby_text status = cubby_get_text(result, "status");
            if (cubby_text_equals(status, "stopped") || cubby_text_equals(status, "interrupted")) {
                cubby_array_push_take(ended, cubby_value_ref(command));
            }
            running_note_promise(command, result);
            if (!result || cubby_text_equals(status, "running")) {
                cubby_object_remove(command, "earlier");
            } else if (stop || cubby_text_equals(status, "lost")) {
                running_remove(running, command);
            } else {
                cubby_object_set_take(command, "earlier", cubby_bool(true));
            }
        }
        command_call_clear(&calls[i]);
    }
    if (running->open_starts && cubby_count(running->list) > 0) {
        cubby_request_finish(&running->open, cubby_wait_within(wait, SETTLE_MS), NULL, NULL);
    }
    return ended;
}

void running_append_names(cubby_buffer *out, const cubby_value *commands) {
    for (size_t i = 0; i < cubby_count(commands); i++) {
        cubby_buffer_printf(out, "%s`%s`", i > 0 ? ", " : "",
                            cubby_get_string(cubby_at(commands, i), "text", ""));
    }
}

static void append_line(cubby_buffer *out, const cubby_value *commands, const char *ending) {
    if (cubby_count(commands) > 0) {
        cubby_buffer_printf(out, "%sStill running: ", out->size > 0 ? "\n" : "");
        running_append_names(out, commands);
        cubby_buffer_printf(out, ". %s", ending);
    }
}

/* A job that the host will not report ends with the run, and the host says so. */
cubby_value *running_notice(const struct running *running) {
    CUBBY_AUTO_VALUE cubby_value *reported = cubby_array(), *others = cubby_array();
    for (size_t i = 0; i < cubby_count(running->list); i++) {
        const cubby_value *command = cubby_at(running->list, i);
        if (!cubby_get(command, "earlier") && cubby_get_bool(command, "reported", true)) {
            cubby_array_push_take(cubby_get(command, "reported") ? reported : others,
                                  cubby_value_ref(command));
        }
    }
    CUBBY_AUTO_BUFFER cubby_buffer lines = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    append_line(&lines, reported,
                cubby_count(reported) == 1
                    ? "I will tell you when it ends. To end it now, send /stop."
                    : "I will tell you as they end. To end them now, send /stop.");
    append_line(&lines, others, "Ask me how it is going, or say stop.");
    append_line(&lines, running->servers,
                "That listens on a port, so I will not wait for it. It ends with the idle box.");
    return lines.size > 0 ? cubby_string_take(&lines) : NULL;
}
