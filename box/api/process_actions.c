/* Actions on processes that their callers have named. */
#include "box/api/actions.h"
#include "box/api/process_table.h"

#include <signal.h>
#include <string.h>

#define POLL_MS 20000
#define READ_BYTES ((size_t)1 << 20)
#define MAX_TIMEOUT_MS ((int64_t)365 * 24 * 3600 * 1000)

static int read_size(const api_request *request, uint16_t *rows, uint16_t *columns,
                     cubby_error *error) {
    int64_t size[] = {24, 80};
    CUBBY_TRY(api_read_number(request, "rows", UINT16_MAX, &size[0], error));
    CUBBY_TRY(api_read_number(request, "columns", UINT16_MAX, &size[1], error));
    *rows = (uint16_t)size[0];
    *columns = (uint16_t)size[1];
    return 0;
}

/* Words may come as bytes, as paths may. `argv` has room for them all and a NULL. */
static int read_command(const cubby_value *data, const char **argv, process_spec *spec,
                        cubby_error *error) {
    const cubby_value *words = cubby_get(data, "argv");
    spec->script = cubby_get_text(data, "script");
    if ((spec->script.size > 0) == (cubby_count(words) > 0)) {
        return cubby_fail(error, CUBBY_INVALID, "give either \"script\" or \"argv\"");
    }
    for (size_t i = 0; i < cubby_count(words); i++) {
        const cubby_value *word = cubby_at(words, i);
        if (cubby_text_has_nul(cubby_as_text(word)) ||
            !(cubby_value_is(word, CUBBY_STRING) || cubby_value_is(word, CUBBY_BYTES))) {
            return cubby_fail(error, CUBBY_INVALID, "\"argv\" must be strings with no NUL");
        }
        argv[i] = cubby_as_text(word).data;
        spec->argv = argv;
        spec->script = (cubby_text){0};
    }
    return 0;
}

int action_process_start(const api_request *request, cubby_value **reply, cubby_error *error) {
    const api_service *service = request->caller->service;
    const cubby_value *data = request->data;
    const char *id = NULL;
    CUBBY_TRY(api_need_string(request, "id", &id, error));
    if (strcmp(cubby_get_string(data, "instance", service->instance), service->instance) != 0) {
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "the service has restarted; the command may have run before that, so it "
                          "was not started again");
    }
    process_spec spec = {.workdir = cubby_get_string(data, "workdir", NULL),
                         .env = cubby_get(data, "env"),
                         .open_stdin = cubby_get_bool(data, "stdin", false),
                         .terminal = cubby_get_bool(data, "terminal", false),
                         .lossless = true};
    CUBBY_AUTO_FREE const char **argv =
        (const char **)calloc(cubby_count(cubby_get(data, "argv")) + 1, sizeof *argv);
    if (!argv) {
        return cubby_fail_memory(error);
    }
    CUBBY_TRY(read_command(data, argv, &spec, error));
    CUBBY_TRY(read_size(request, &spec.rows, &spec.columns, error));
    CUBBY_TRY(api_read_number(request, "timeout_ms", MAX_TIMEOUT_MS, &spec.timeout_ms, error));
    int started =
        process_table_start(service->processes, request->box, id, &spec, request->wait, error);
    CUBBY_TRY(started);
    *reply = CUBBY_OBJECT_OF({"started", cubby_bool(started)});
    return 0;
}

static int find_entry(const api_request *request, process_entry **entry, cubby_error *error) {
    const char *id = NULL;
    CUBBY_TRY(api_need_string(request, "id", &id, error));
    return process_table_find(request->caller->service->processes, request->box, id, request->wait,
                              entry, error);
}

static cubby_value *describe_end(const process_status *status) {
    static const char *const ends[] = {[PROCESS_EXITED] = "exited",
                                       [PROCESS_TIMED_OUT] = "timed_out",
                                       [PROCESS_KILLED] = "killed",
                                       [PROCESS_LOST] = "lost"};
    return CUBBY_OBJECT_OF({"end", cubby_string(ends[status->end])},
                           {"exit_code", cubby_int(status->exit_code)},
                           {"duration_ms", cubby_int(status->duration_ms)},
                           {"limit", status->limit ? cubby_string(status->limit) : NULL},
                           {"notice", *status->notice ? cubby_string(status->notice) : NULL});
}

static int read_offsets(const api_request *request, process *process, uint64_t offsets[2],
                        cubby_error *error) {
    static const char *const keys[] = {"stdout_offset", "stderr_offset"};
    process_status status = process_inspect(process);
    for (process_stream stream = PROCESS_STDOUT; stream <= PROCESS_STDERR; stream++) {
        int64_t offset = 0;
        CUBBY_TRY(api_read_number(request, keys[stream], (int64_t)status.written[stream], &offset,
                                  error));
        offsets[stream] = (uint64_t)offset;
        process_acknowledge(process, stream, offsets[stream]);
    }
    return 0;
}

int action_process_read(const api_request *request, cubby_value **reply, cubby_error *error) {
    static const char *const keys[] = {"stdout", "stderr"};
    AUTO_PROCESS_ENTRY process_entry *entry = NULL;
    CUBBY_TRY(find_entry(request, &entry, error));
    process *process = process_entry_process(entry);
    uint64_t offsets[2];
    CUBBY_TRY(read_offsets(request, process, offsets, error));
    int polled = process_poll(process, offsets, cubby_wait_within(request->wait, POLL_MS), error);
    if (polled < 0 && polled != CUBBY_TIMED_OUT) {
        return polled;
    }
    process_status status = process_inspect(process);
    bool finished = status.end != PROCESS_RUNNING;
    *reply = cubby_object();
    for (process_stream stream = PROCESS_STDOUT; stream <= PROCESS_STDERR; stream++) {
        CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(READ_BYTES);
        if (process_read(process, stream, &offsets[stream], READ_BYTES, &bytes) > 0) {
            return cubby_fail(error, CUBBY_INVALID, "%s has been read past that offset already",
                              keys[stream]);
        }
        finished = finished && offsets[stream] >= status.written[stream];
        cubby_object_set_take(*reply, keys[stream], cubby_bytes_take(&bytes));
    }
    if (finished) {
        cubby_object_set_take(*reply, "status", describe_end(&status));
    }
    return 0;
}

int action_process_write(const api_request *request, cubby_value **reply, cubby_error *error) {
    int64_t offset = 0;
    CUBBY_TRY(api_read_number(request, "offset", INT64_MAX, &offset, error));
    CUBBY_AUTO_VALUE cubby_value *bytes = NULL;
    if (cubby_get(request->data, "bytes")) {
        CUBBY_TRY(cubby_value_to_bytes(cubby_get(request->data, "bytes"), &bytes, error));
    }
    AUTO_PROCESS_ENTRY process_entry *entry = NULL;
    CUBBY_TRY(find_entry(request, &entry, error));
    int result = process_entry_write(entry, offset, cubby_as_text(bytes), request->wait, error);
    if (result == CUBBY_DISCONNECTED) {
        *reply = CUBBY_OBJECT_OF({"closed", cubby_bool(true)});
        return 0;
    }
    CUBBY_TRY(result);
    if (cubby_get_bool(request->data, "close", false)) {
        process_close_stdin(process_entry_process(entry));
    }
    return 0;
}

int action_process_resize(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    uint16_t rows = 0;
    uint16_t columns = 0;
    CUBBY_TRY(read_size(request, &rows, &columns, error));
    AUTO_PROCESS_ENTRY process_entry *entry = NULL;
    CUBBY_TRY(find_entry(request, &entry, error));
    return process_resize(process_entry_process(entry), rows, columns, error);
}

int action_process_signal(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    int64_t number = SIGTERM;
    CUBBY_TRY(api_read_number(request, "signal", NSIG - 1, &number, error));
    AUTO_PROCESS_ENTRY process_entry *entry = NULL;
    CUBBY_TRY(find_entry(request, &entry, error));
    return process_signal(process_entry_process(entry), (int)number, error);
}

int action_process_kill(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    AUTO_PROCESS_ENTRY process_entry *entry = NULL;
    CUBBY_TRY(find_entry(request, &entry, error));
    process_kill(process_entry_process(entry));
    return 0;
}

int action_process_wait(const api_request *request, cubby_value **reply, cubby_error *error) {
    AUTO_PROCESS_ENTRY process_entry *entry = NULL;
    CUBBY_TRY(find_entry(request, &entry, error));
    CUBBY_TRY(process_wait(process_entry_process(entry), request->wait, error));
    process_status status = process_inspect(process_entry_process(entry));
    *reply = describe_end(&status);
    return 0;
}

int action_process_forget(const api_request *request, cubby_value **reply, cubby_error *error) {
    (void)reply;
    AUTO_PROCESS_ENTRY process_entry *entry = NULL;
    int result = find_entry(request, &entry, error);
    if (result == 0) {
        process_entry_forget(entry);
    }
    return result == CUBBY_NOT_FOUND ? 0 : result;
}
