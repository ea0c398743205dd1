/* Follows a command until it ends, the model's patience is over, or a user has written. */
#include "plugin/commands/commands.h"

#include "plugin/commands/background.h"

#include <inttypes.h>
#include <string.h>

#define FIRST_WAIT_SEC 60
#define BACKGROUND_WAIT_SEC 1 /* A mistyped command fails within this. */
#define WAIT_SEC 120
#define MIN_WAIT_SEC 5
#define MAX_WAIT_SEC 600
#define REQUEST_WAIT_SEC 100 /* LangBot gives an `exec` 120 s. */
#define MAX_RUNNING 8

/* A command this short is not worth a turn of the model's, so a message waits for it. */
#define SHORT_MS 3000
#define MAX_REST_MS 3000

static const char OTHERS_COMMAND[] =
    "not stopped: another member began it, and only they or an admin may stop it";

static const char CALL_WAIT[] = "Do not start it again: call " WAIT_TOOL " for its result.";
static const char WAIT_OR_ANSWER[] = "Do not start it again. Call " WAIT_TOOL
                                     " if it will end soon. Otherwise tell the user that it "
                                     "is under way: you get a new turn when it ends.";
static const char ANSWER_NOW[] =
    "Tell the user that it is under way, and do not wait: you get a new turn when it ends. If it "
    "is only your helper, such as a test server, stop it with " WAIT_TOOL " before you answer.";
static const char ANSWER_OR_GO_ON[] =
    "If it is a server, just go on. If the user is waiting for it, tell them that it is under way, "
    "and do not wait: you get a new turn when it ends.";
static const char WAIT_OR_GO_ON[] =
    "If it is a server, just go on. Otherwise call " WAIT_TOOL " for its result.";
static const char UNWATCHED[] =
    "Nobody is told when this ends, and it is killed once the box is idle. If the user is waiting "
    "for it, end it and run it with exec and " BACKGROUND_PARAMETER " true.";
static const char UNWATCHABLE[] =
    "Nobody is told when this ends, and it may be killed after your answer. If the user is waiting "
    "for it, do not answer until it has ended.";
static const char LEAVE_WITH_EXEC[] =
    "not run, because nobody would hear the end of what & leaves in the shell. Run the same with "
    "exec, adding any cd and variables that it needs";

static int64_t within(int64_t least, int64_t number, int64_t most) {
    return number < least ? least : number < most ? number : most;
}

bool commands_serve(const char *tool) {
    return strcmp(tool, "exec") == 0 || strcmp(tool, "shell") == 0 || strcmp(tool, "python") == 0 ||
           strcmp(tool, WAIT_TOOL) == 0;
}

bool commands_only_waits(const char *tool, const cubby_value *parameters) {
    return strcmp(tool, WAIT_TOOL) == 0 ||
           (strcmp(tool, "shell") == 0 && cubby_get_text(parameters, "command").size == 0);
}

static cubby_value *property(const char *type, const char *description) {
    return CUBBY_OBJECT_OF({"type", cubby_string(type)},
                           {"description", cubby_string(description)});
}

static bool has_background(const struct running *running) {
    return cubby_get_bool(running_terms(running), "background", false);
}

void commands_offer_background(const struct running *running, struct catalog *catalog) {
    if (has_background(running)) {
        background_offer(catalog);
    }
}

void commands_offer_wait(const struct running *running, struct catalog *catalog) {
    if (cubby_count(running->list) == 0 || cubby_get(catalog->by_name, WAIT_TOOL)) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *schema = CUBBY_OBJECT_OF(
        {"type", cubby_string("object")},
        {"properties", CUBBY_OBJECT_OF({"job", property("integer", "Default: the latest.")},
                                       {"seconds", property("integer", "Default 120.")},
                                       {"stop", property("boolean", "Kill it.")})});
    catalog_add_take(
        catalog,
        catalog_describe(WAIT_TOOL, "Wait for a running command, and get its result.", schema));
    /* Its results are a sandbox tool's, and it needs the same rights. */
    cubby_value *entry = cubby_value_copy(cubby_get(catalog->by_name, WAIT_TOOL));
    cubby_object_set_take(entry, "in_box", cubby_bool(true));
    cubby_object_set_take(catalog->by_name, WAIT_TOOL, entry);
}

static int ask(struct running *running, const cubby_value *command, enum follow_aim aim,
               cubby_value **result, cubby_error *error) {
    struct link *link = running->sandbox->box->link;
    AUTO_COMMAND_CALL struct command_call call = {0};
    CUBBY_TRY(running_follow(running, command, 0, aim, &call, error));
    cubby_request *request = &call.request;
    size_t index = 0;
    link_send(link, request);
    CUBBY_TRY(link_wait(link, &request, 1, CUBBY_NEVER, &index, error));
    return command_call_finish(&call, link->wait, result, error);
}

/* The result so far, if the command is known to be running; else NULL. */
static cubby_value *look_at(struct running *running, const cubby_value *command) {
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    cubby_error error = {0};
    if (cubby_get(command, "name")) {
        ask(running, command, FOLLOW_PEEK, &result, &error);
    }
    return command_goes_on(result) ? CUBBY_MOVE(result) : NULL;
}

/* Waits for one call's reply. From `hear_ms` on, a user's message ends that wait too, once the
 * command has been seen to run: before that, a user may still have to allow it. */
static int await_reply(struct running *running, const cubby_value *command,
                       struct command_call *call, int64_t hear_ms, cubby_value **result,
                       cubby_error *error) {
    struct link *link = running->sandbox->box->link;
    cubby_request *request = &call->request;
    link_send(link, request);
    for (;;) {
        size_t index = 0;
        int ready = link->has_news
                        ? link_wait(link, &request, 1, hear_ms, &index, error)
                        : link_wait_or_hear(link, &request, 1, CUBBY_NEVER, &index, error);
        if (ready > 0) {
            return command_call_finish(call, link->wait, result, error);
        }
        if (ready == 0 && cubby_now_ms() >= hear_ms) {
            *result = look_at(running, command);
            hear_ms = cubby_now_ms() + SHORT_MS;
        }
        if (ready < 0 || *result) {
            running_let_go(running, call);
            return ready;
        }
    }
}

/* Sends `call`, and then others, until there is a result for the model. */
static int follow(struct running *running, const cubby_value *command, struct command_call *call,
                  int64_t seconds, cubby_value **result, cubby_error *error) {
    struct link *link = running->sandbox->box->link;
    int64_t began_ms = cubby_now_ms(), end_ms = began_ms + 1000 * seconds;
    int64_t hear_ms = began_ms + (call->starts ? SHORT_MS : 0);
    running->interrupted = false;
    for (;;) {
        int64_t sent_ms = cubby_now_ms();
        CUBBY_TRY(await_reply(running, command, call, hear_ms, result, error));
        int64_t now = cubby_now_ms();
        bool heard = link->has_news && now >= hear_ms;
        bool has_output = cubby_get(*result, "content") || cubby_get(*result, "stdout");
        if (!command_goes_on(*result) || ((heard || now >= end_ms) && has_output)) {
            running->interrupted = heard && command_goes_on(*result);
            return 0;
        }
        cubby_value_clear(result);
        /* LangBot's own runtime is asked in short calls, and logs each. */
        if (now - sent_ms < SHORT_MS) {
            size_t none = 0;
            int64_t rest_ms = within(0, (now - began_ms) / 10, MAX_REST_MS);
            CUBBY_TRY(link_wait_or_hear(link, NULL, 0, now + rest_ms, &none, error));
        }
        int64_t left_s = heard ? 0 : (end_ms - cubby_now_ms() + 999) / 1000;
        CUBBY_TRY(running_follow(running, command, within(0, left_s, REQUEST_WAIT_SEC),
                                 FOLLOW_COLLECT, call, error));
    }
}

static int follow_for(struct running *running, const cubby_value *command, int64_t seconds,
                      struct command_call *call, cubby_value **result, cubby_error *error) {
    /* A plain call of the shell cannot be given up when a user writes. */
    int64_t most_s = cubby_get(command, "name") ? REQUEST_WAIT_SEC : MIN_WAIT_SEC;
    CUBBY_TRY(
        running_follow(running, command, within(0, seconds, most_s), FOLLOW_COLLECT, call, error));
    return follow(running, command, call, seconds, result, error);
}

static cubby_value *explain(struct running *running, const struct command_call *call,
                            const cubby_error *error, cubby_buffer *why) {
    cubby_error stop = {0};
    if (error->code != CUBBY_REMOTE && link_check_stop(running->sandbox->box->link, &stop) < 0) {
        cubby_buffer_printf(why, "cancelled: %s", stop.message);
    } else if (error->code == CUBBY_REMOTE) {
        cubby_buffer_append_text(why, link_refusal(&call->request, error));
    } else {
        cubby_buffer_append_string(why, error->message);
    }
    return NULL;
}

static const char *advice_on(const cubby_value *command) {
    bool is_reported = cubby_get_bool(command, "reported", false);
    if (cubby_get(command, "may_serve")) {
        return is_reported ? ANSWER_OR_GO_ON : WAIT_OR_GO_ON;
    }
    return !is_reported                       ? CALL_WAIT
           : cubby_get(command, "background") ? ANSWER_NOW
                                              : WAIT_OR_ANSWER;
}

/* Brings the list up to date with a result, and gives that as the model gets it. Only the plain
 * status "running" holds up the round's later calls. */
static cubby_value *conclude(struct running *running, const cubby_value *command,
                             const cubby_value *given) {
    cubby_value *result = cubby_value_copy(given);
    cubby_text status = cubby_get_text(given, "status");
    if (command_goes_on(given)) {
        int64_t seconds = cubby_epoch_ms() / 1000 - cubby_get_int(command, "began_s", 0);
        running_note_promise(command, given);
        cubby_object_remove(result, "reported");
        if (cubby_get(command, "background")) {
            cubby_object_set_take(result, "status", cubby_string("running in the background"));
        }
        cubby_object_set_take(result, "job", cubby_value_ref(cubby_get(command, "number")));
        cubby_object_set_take(result, "notice",
                              cubby_string_printf("Still running after %" PRId64
                                                  " s. This is its latest output. %s",
                                                  seconds, advice_on(command)));
        return result;
    }
    if (cubby_text_equals(status, "lost")) {
        cubby_object_set_take(result, "error",
                              cubby_string("The command is gone, as its box or its host was "
                                           "stopped. Check which files it left."));
    }
    bool in_shell = cubby_text_equals(status, "running");
    if (in_shell && cubby_get(command, "name")) {
        running_add(running, "shell", cubby_get_text(command, "text"), false);
    }
    if (!in_shell || cubby_get(command, "name")) {
        running_remove(running, command);
    }
    return result;
}

static cubby_value *wait_for(struct running *running, const cubby_value *listed, int64_t seconds,
                             bool stop, cubby_buffer *why) {
    if (stop && !running_may_stop(running, listed)) {
        cubby_buffer_append_string(why, OTHERS_COMMAND);
        return NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *command = cubby_value_ref(listed), *given = NULL;
    AUTO_COMMAND_CALL struct command_call call = {0};
    cubby_error error = {0};
    cubby_object_remove(command, "earlier");
    int status = stop ? ask(running, command, FOLLOW_STOP, &given, &error)
                      : follow_for(running, command, seconds, &call, &given, &error);
    return status < 0 ? explain(running, &call, &error, why) : conclude(running, command, given);
}

static cubby_value *call_wait(struct running *running, const cubby_value *parameters,
                              cubby_buffer *why) {
    const cubby_value *list = running->list, *command = cubby_at(list, cubby_count(list) - 1);
    int64_t number = cubby_get_int(parameters, "job", 0);
    for (size_t i = 0; number > 0 && i < cubby_count(list); i++) {
        command = cubby_at(list, i);
        if (cubby_get_int(command, "number", 0) == number) {
            number = 0;
        }
    }
    if (!command || number > 0) {
        cubby_buffer_append_string(why, command ? "no running command has that job number"
                                                : "no command is running");
        return NULL;
    }
    /* The first look at a job that will be reported anyway is for a user who asks how it goes. */
    bool looks = cubby_get(command, "earlier") && cubby_get_bool(command, "reported", false);
    int64_t seconds = cubby_get_int(parameters, "seconds", looks ? MIN_WAIT_SEC : WAIT_SEC);
    return wait_for(running, command, within(MIN_WAIT_SEC, seconds, MAX_WAIT_SEC),
                    cubby_get_bool(parameters, "stop", false), why);
}

/* The command that the shell or Python is busy with, or NULL. */
static const cubby_value *holder_of(const struct running *running, const char *tool) {
    for (size_t i = 0; strcmp(tool, "exec") != 0 && i < cubby_count(running->list); i++) {
        if (cubby_text_equals(cubby_get_text(cubby_at(running->list, i), "tool"), tool)) {
            return cubby_at(running->list, i);
        }
    }
    return NULL;
}

/* Gives true if it had ended, and has now left the list. */
static bool drop_if_over(struct running *running, const cubby_value *command) {
    CUBBY_AUTO_VALUE cubby_value *result = look_at(running, command);
    if (!result && link_check_stop(running->sandbox->box->link, NULL) == 0) {
        running_remove(running, command);
        return true;
    }
    return false;
}

static bool has_room(struct running *running) {
    for (size_t i = 0; i < MAX_RUNNING && cubby_count(running->list) >= MAX_RUNNING; i++) {
        if (cubby_get(cubby_at(running->list, i), "name")) {
            drop_if_over(running, cubby_at(running->list, i));
        }
    }
    return cubby_count(running->list) < MAX_RUNNING;
}

static int64_t first_wait_s(const cubby_value *command) {
    return cubby_get(command, "background") ? BACKGROUND_WAIT_SEC : FIRST_WAIT_SEC;
}

static cubby_value *job_of(const struct running *running, const cubby_value *command,
                           const cubby_value *parameters) {
    const cubby_value *terms = running_terms(running);
    int64_t most_s = cubby_get_int(terms, "limit_sec",
                                   settings_command_limit_s(running->sandbox->box->settings)),
            asked_s = cubby_get_int(parameters, "timeout_sec", 0);
    const cubby_value *name = cubby_get(command, "name");
    if (!name) {
        return NULL;
    }
    bool needs_place = cubby_get(command, "background") && !cubby_get(command, "may_serve");
    return CUBBY_OBJECT_OF(
        {"name", cubby_value_ref(name)}, {"wait_sec", cubby_int(first_wait_s(command))},
        {"limit_sec", cubby_int(asked_s > 0 && asked_s < most_s ? asked_s : most_s)},
        {"number", terms ? cubby_value_ref(cubby_get(command, "number")) : NULL},
        {"label", terms ? cubby_value_ref(cubby_get(command, "text")) : NULL},
        {"background", needs_place ? cubby_bool(true) : NULL});
}

static cubby_value *start(struct running *running, const cubby_value *listed,
                          const cubby_value *parameters, cubby_buffer *why) {
    CUBBY_AUTO_VALUE cubby_value *command = cubby_value_ref(listed), *given = NULL;
    AUTO_COMMAND_CALL struct command_call call = {0};
    cubby_error error = {0};
    cubby_object_remove(command, "earlier");
    if (command_call_init_take(&call, running->sandbox, cubby_get_string(command, "tool", ""),
                               parameters, job_of(running, command, parameters), &error) == 0 &&
        follow(running, command, &call, first_wait_s(command), &given, &error) == 0) {
        return conclude(running, command, given);
    }
    /* One that was seen to start may still be there. */
    if (call.starts && link_check_stop(running->sandbox->box->link, NULL) == 0) {
        running_remove(running, command);
    }
    return explain(running, &call, &error, why);
}

static void add_notice(cubby_value *result, const char *notice) {
    cubby_text before = cubby_get_text(result, "notice");
    cubby_object_set_take(
        result, "notice",
        cubby_string_printf("%s%s%s", before.data, before.size ? " " : "", notice));
}

static cubby_value *start_new(struct running *running, const char *tool, cubby_text text,
                              bool is_job, const cubby_value *parameters, cubby_buffer *why) {
    bool has_jobs = has_background(running), is_python = strcmp(tool, "python") == 0;
    if (has_jobs && strcmp(tool, "shell") == 0 && background_is_left_by(text)) {
        cubby_buffer_append_string(why, LEAVE_WITH_EXEC);
        return NULL;
    }
    CUBBY_AUTO_VALUE cubby_value *command =
        cubby_value_ref(running_add(running, tool, text, is_job));
    CUBBY_AUTO_VALUE cubby_value *sent =
        has_jobs && strcmp(tool, "exec") == 0
            ? background_parameters(parameters, cubby_get_string(command, "name", ""))
            : NULL;
    if (sent) {
        cubby_object_set_take(command, "background", cubby_bool(true));
        if (!cubby_get_bool(parameters, BACKGROUND_PARAMETER, false)) {
            cubby_object_set_take(command, "may_serve", cubby_bool(true));
        }
        return start(running, command, sent, why);
    }
    sent = cubby_value_copy(parameters);
    if (has_jobs) {
        cubby_object_remove(sent, BACKGROUND_PARAMETER);
    }
    cubby_value *result = start(running, command, sent, why);
    bool is_left = is_job
                       ? !is_python && background_may_be_left_by(text)
                       : has_jobs && cubby_text_equals(cubby_get_text(result, "status"), "running");
    if (cubby_value_is(result, CUBBY_OBJECT) && is_left && !command_goes_on(result)) {
        add_notice(result, has_jobs ? UNWATCHED : UNWATCHABLE);
    }
    return result;
}

cubby_value *commands_call(struct running *running, const char *tool, const cubby_value *parameters,
                           cubby_buffer *why) {
    if (strcmp(tool, WAIT_TOOL) == 0) {
        return call_wait(running, parameters, why);
    }
    bool is_shell = strcmp(tool, "shell") == 0;
    cubby_text text = cubby_text_trim(
        cubby_get_text(parameters, strcmp(tool, "python") == 0 ? "code" : "command"));
    bool stops = cubby_text_equals(text, "ctrl+c"), polls = text.size == 0 || stops;
    const cubby_value *holder = holder_of(running, tool);
    if (holder &&
        (cubby_get(holder, "name") ? polls : stops && !running_may_stop(running, holder))) {
        return wait_for(running, holder, WAIT_SEC, stops, why);
    }
    if (holder && !cubby_get(holder, "name") && (polls || !cubby_get(holder, "earlier"))) {
        return start(running, holder, parameters, why);
    }
    if (holder && !drop_if_over(running, holder)) {
        cubby_buffer_printf(why,
                            "not run, because %s is busy with job %" PRId64 ". Call " WAIT_TOOL
                            " to wait for that or to stop it, or use exec",
                            tool, cubby_get_int(holder, "number", 0));
        return NULL;
    }
    if (!has_room(running)) {
        cubby_buffer_printf(why,
                            "not run, because %d commands are running. Call " WAIT_TOOL
                            " to wait for one or to stop it",
                            MAX_RUNNING);
        return NULL;
    }
    bool is_job = !is_shell || (cubby_get_bool(parameters, "blocking", true) && !polls);
    return start_new(running, tool, text, is_job, parameters, why);
}

void commands_recall(const struct running *running, struct context *context) {
    CUBBY_AUTO_BUFFER cubby_buffer numbers = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    bool has_others = false;
    for (size_t i = 0; i < cubby_count(running->list); i++) {
        const cubby_value *command = cubby_at(running->list, i);
        if (!running_began_here(running, command)) {
            continue;
        }
        if (cubby_get_bool(command, "reported", false)) {
            cubby_buffer_printf(&numbers, "%sjob %" PRId64 " (`%s`)", numbers.size > 0 ? ", " : "",
                                cubby_get_int(command, "number", 0),
                                cubby_get_string(command, "text", ""));
        } else {
            has_others = true;
        }
    }
    if (numbers.size > 0) {
        CUBBY_AUTO_VALUE cubby_value *remark = cubby_string_printf(
            "Still running: %s. You get a new turn when a job ends. Call " WAIT_TOOL
            " only if you are asked how one is going, or to stop it.",
            numbers.data);
        context_add_remark(context, cubby_as_string(remark, ""));
    }
    if (has_others) {
        context_add_remark(context, "A command of yours was still running when you last answered. "
                                    "Call " WAIT_TOOL " if you need its result or must stop it.");
    }
}

static bool release_if_server(struct running *running, const cubby_value *command) {
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *released = NULL, *last = NULL;
    AUTO_COMMAND_CALL struct command_call call = {0};
    cubby_error error = {0};
    background_append_release(&script, cubby_get_text(command, "name"));
    return sandbox_run_take(running->sandbox, &script, &released, &error) == 0 &&
           cubby_get_bool(released, "ok", false) &&
           follow_for(running, command, MIN_WAIT_SEC, &call, &last, &error) == 0 &&
           !command_goes_on(last);
}

void commands_release_servers(struct running *running) {
    for (size_t i = cubby_count(running->list); i-- > 0;) {
        const cubby_value *command = cubby_at(running->list, i);
        if (cubby_get(command, "may_serve") && !cubby_get(command, "earlier") &&
            release_if_server(running, command)) {
            cubby_array_insert_take(running->servers, 0, cubby_value_ref(command));
            running_remove(running, command);
        }
    }
}

bool commands_are_owed(const struct running *running) {
    const cubby_value *latest = running_latest(running);
    bool is_owed = cubby_get_bool(latest, "reported", false)
                       ? running->interrupted && !cubby_get(latest, "background")
                       : running->interrupted || !running->reminded;
    return cubby_get(latest, "name") && !running->sandbox->box->barred && is_owed;
}

bool commands_go_on(const struct running *running) {
    return cubby_get_bool(running_latest(running), "reported", false);
}

static const char *how_it_stands(const cubby_value *command, bool goes_on) {
    if (!goes_on) {
        return "Your command has ended. Call " WAIT_TOOL " for its result.";
    }
    if (!cubby_get(command, "reported")) {
        return "Your command is still running, and you cannot act after your answer. "
               "Call " WAIT_TOOL ", unless it is meant to keep running.";
    }
    return cubby_get_bool(command, "reported", false)
               ? "Your command is still running. Tell the user so: you get a new turn when it ends."
               : "Your command is still running, and is killed when you answer, because no more "
                 "jobs may run here. Call " WAIT_TOOL ".";
}

void commands_hold(struct running *running, struct context *context) {
    int64_t seconds = running->interrupted ? MAX_WAIT_SEC : 0;
    running->reminded |= !running->interrupted;
    running->interrupted = false;
    AUTO_COMMAND_CALL struct command_call call = {0};
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    cubby_error error = {0};
    int status = follow_for(running, running_latest(running), seconds, &call, &result, &error);
    if (!running->interrupted && link_check_stop(running->sandbox->box->link, NULL) == 0) {
        context_add_remark(
            context, how_it_stands(running_latest(running), status < 0 || command_goes_on(result)));
    }
}
