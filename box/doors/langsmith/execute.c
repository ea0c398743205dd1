/* From a client's message to a held command, and from its end to a message. */
#include "box/doors/langsmith/execute.h"

#include "box/doors/langsmith/fields.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_ID_BYTES 256
#define DEFAULT_TIMEOUT_SECONDS 60
#define DEFAULT_IDLE_SECONDS 300
#define DEFAULT_KEEP_SECONDS 600
#define RESUME_MS 30000 /* After which an event stream counts as disconnected. */

static const field start_fields[] = {
    {"command", FIELD_STRING | FIELD_REQUIRED},
    {"command_id", FIELD_STRING},
    {"shell", FIELD_STRING},
    {"timeout_seconds", API_SECONDS},
    {"idle_timeout_seconds", API_PATIENCE},
    {"ttl_seconds", API_PATIENCE},
    {"kill_on_disconnect", FIELD_BOOL},
    {"env", API_TEXTS},
    {"cwd", FIELD_STRING},
    {"stdin_open", FIELD_BOOL},
    {"close_stdin", FIELD_BOOL},
    {"pty", FIELD_BOOL},
    {0},
};

static const field attach_fields[] = {
    {"command_id", FIELD_STRING | FIELD_REQUIRED},
    {"stdout_offset", API_COUNT},
    {"stderr_offset", API_COUNT},
    {0},
};

static int hold_take(api_call *call, const char *id, const command_plan *plan, command_hold *hold,
                     cubby_value **started, cubby_error *error) {
    if (strlen(id) > MAX_ID_BYTES) {
        return cubby_fail(error, CUBBY_INVALID, "command_id is over %d bytes", MAX_ID_BYTES);
    }
    int result = command_hold_take(call->state->commands, call->box, id, plan, hold, error);
    if (result == CUBBY_NOT_FOUND) {
        return api_fail_as(call, 404, "CommandNotFound", result);
    }
    if (result == CUBBY_EXISTS) {
        return api_fail_as(call, plan ? 409 : 404, "SessionExpired", result);
    }
    if (result < 0) {
        /* A client tries again on 503, and only a busy box is sure to have run nothing. */
        return result == CUBBY_BUSY ? result : api_fail_as(call, 400, "CommandError", result);
    }
    if (started) {
        *started = CUBBY_OBJECT_OF({"command_id", cubby_string(id)},
                                   {"pid", cubby_int(process_inspect(hold->process).pid)});
    }
    return 0;
}

/* 0 would kill a command at each pause of its stream, so it asks for the default. */
static int64_t patience_ms(const cubby_value *message, const char *key, int64_t default_seconds) {
    int64_t asked_ms = field_ms(message, key, default_seconds);
    return asked_ms ? asked_ms : default_seconds * 1000;
}

static command_plan plan_of(const cubby_value *message, exec_transport transport) {
    bool by_socket = transport == EXEC_SOCKET;
    const char *shell = cubby_get_string(message, "shell", "");
    int64_t idle_ms = patience_ms(message, "idle_timeout_seconds", DEFAULT_IDLE_SECONDS);
    bool kill_on_disconnect = cubby_get_bool(message, "kill_on_disconnect", false);
    if (kill_on_disconnect && (idle_ms < 0 || idle_ms > RESUME_MS)) {
        idle_ms = RESUME_MS;
    }
    return (command_plan){
        .process = {.script = cubby_get_text(message, "command"),
                    .shell = *shell ? shell : NULL,
                    .prefer_bash = true,
                    .open_stdin = by_socket ? !cubby_get_bool(message, "close_stdin", false)
                                            : cubby_get_bool(message, "stdin_open", false),
                    .terminal = by_socket && cubby_get_bool(message, "pty", false),
                    .timeout_ms = field_ms(message, "timeout_seconds", DEFAULT_TIMEOUT_SECONDS)},
        .idle_ms = idle_ms,
        .keep_ms = field_ms(message, "ttl_seconds", DEFAULT_KEEP_SECONDS),
        .kill_on_disconnect = kill_on_disconnect && by_socket,
        .ring = by_socket,
    };
}

int execute_start(api_call *call, const cubby_value *message, exec_transport transport,
                  command_hold *hold, cubby_value **started, cubby_error *error) {
    CUBBY_TRY(fields_check(message, start_fields, API_OPEN, error));
    CUBBY_AUTO_VALUE cubby_value *description = box_describe(call->box);
    const cubby_value *notes = cubby_get_path(description, "spec.notes");
    CUBBY_TRY(run_config_check(cubby_get(message, "run_config"),
                               cubby_get_bool(notes, "as_root", false), error));
    CUBBY_AUTO_VALUE cubby_value *older_form =
        CUBBY_OBJECT_OF({"work_dir", cubby_value_ref(cubby_get(message, "cwd"))},
                        {"env_vars", cubby_value_ref(cubby_get(message, "env"))});
    CUBBY_AUTO_VALUE cubby_value *own =
        run_config_merge(older_form, cubby_get(message, "run_config"));
    const cubby_value *boxes = cubby_get(notes, "run_config");

    command_plan plan = plan_of(message, transport);
    plan.process.env = cubby_get(own, "env_vars"); /* The engine has the box's. */
    plan.process.make_workdir = !cubby_get(own, "work_dir");
    plan.process.workdir =
        cubby_get_string(own, "work_dir", cubby_get_string(boxes, "work_dir", NULL));
    char fresh_id[CUBBY_UUID_SIZE];
    cubby_random_uuid(fresh_id);
    const char *id = cubby_get_string(message, "command_id", "");
    return hold_take(call, *id ? id : fresh_id, &plan, hold, started, error);
}

int execute_attach(api_call *call, const cubby_value *message, command_hold *hold,
                   cubby_value **started, cubby_error *error) {
    CUBBY_TRY(fields_check(message, attach_fields, API_OPEN, error));
    return hold_take(call, cubby_get_string(message, "command_id", ""), NULL, hold, started, error);
}

cubby_value *execute_error(const char *error_type, const char *message) {
    return CUBBY_OBJECT_OF({"error_type", cubby_string(error_type)},
                           {"error", cubby_string(message)});
}

cubby_value *execute_ending(const process_status *status, const char **type) {
    *type = "error";
    if (status->end == PROCESS_TIMED_OUT) {
        return execute_error("CommandTimeout",
                             "the command timed out, and the server killed it with all it started");
    }
    if (status->end == PROCESS_LOST) {
        return execute_error("CommandError", status->notice);
    }
    *type = "exit";
    return CUBBY_OBJECT_OF({"exit_code", cubby_int(status->exit_code)});
}
