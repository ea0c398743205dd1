/* Commands over a websocket, one a connection. The handler's thread sends, and a second one takes
 * the client's input and its kill. */
#include "box/doors/langsmith/execute.h"
#include "box/doors/langsmith/routes.h"
#include "system/thread.h"

#include <cubby/encoding.h>

#define CLOSE_GOING_AWAY 1001 /* The client attaches again at once. */
#define CLOSE_SERVER_ERROR 1011
#define SURELY_TAKEN_BYTES 16384 /* By the kernel, whatever the client does. */

typedef struct exec_socket {
    api_call *call;
    websocket *socket;
    command_hold hold;
    size_t sent_bytes;
    cubby_wait wait; /* Ends with the connection, or with the sending. */
} exec_socket;

static int send_take(exec_socket *link, const char *type, cubby_value *members,
                     cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *message = members;
    cubby_object_set_take(message, "type", cubby_string(type));
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_TRY(cubby_json_write(&text, message, error));
    link->sent_bytes += text.size;
    return websocket_send_take(link->socket, false, &text, link->wait, error);
}

static int receive(exec_socket *link, cubby_wait wait, cubby_value **message, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *text = NULL;
    CUBBY_TRY(websocket_receive(link->socket, wait, &text, error));
    return cubby_json_parse(cubby_as_text(text), message, error);
}

static bool type_is(const cubby_value *message, const char *type) {
    return cubby_text_equals(cubby_get_text(message, "type"), type);
}

/* Types that are not known are passed over, since later clients may have more. */
static int message_obey(exec_socket *link, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *message = NULL;
    CUBBY_TRY(receive(link, link->wait, &message, error));
    if (type_is(message, "kill")) {
        process_kill(link->hold.process);
    } else if (type_is(message, "input") || type_is(message, "close_stdin")) {
        return command_feed(&link->hold, cubby_get_text(message, "data"),
                            type_is(message, "close_stdin"), link->wait, error);
    }
    return 0;
}

/* Input that was lost must not go unnoticed, so a bad message ends the connection. */
static void *listener_run(void *argument) {
    exec_socket *link = argument;
    cubby_error error;
    while (message_obey(link, &error) == 0) {
    }
    if (error.code != CUBBY_CANCELLED && error.code != CUBBY_DISCONNECTED) {
        websocket_close(link->socket, CLOSE_SERVER_ERROR, error.message);
    }
    cubby_cancel_set(link->wait.cancel);
    return NULL;
}

/* Returns 1 if there was anything to read. */
static int chunk_send(exec_socket *link, const process_status *status, process_stream stream,
                      text_reader *reader, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(4 * TRANSCRIPT_CHUNK_BYTES);
    bool any = transcript_read_text(link->hold.output, status, stream, reader, &text);
    CUBBY_TRY(cubby_buffer_check(&text, "the command's output", error));
    if (text.size > 0) {
        cubby_value *offset = cubby_int((int64_t)(reader->place.text - text.size));
        CUBBY_TRY(send_take(link, transcript_stream_name(stream),
                            CUBBY_OBJECT_OF({"offset", offset}, {"data", cubby_string_take(&text)}),
                            error));
    }
    return any;
}

static int output_send(exec_socket *link, const cubby_value *request, cubby_error *error) {
    static const char *const offset_keys[] = {"stdout_offset", "stderr_offset"};
    text_reader readers[2];
    for (process_stream i = 0; i < 2; i++) {
        int64_t offset =
            type_is(request, "reconnect") ? cubby_get_int(request, offset_keys[i], 0) : 0;
        readers[i] = transcript_seek(link->hold.output, i, (uint64_t)offset);
    }
    for (;;) {
        process_status status = process_inspect(link->hold.process);
        bool any = false;
        for (process_stream i = 0; i < 2; i++) {
            int result = chunk_send(link, &status, i, &readers[i], error);
            CUBBY_TRY(result);
            any |= result > 0;
        }
        if (!any && status.end != PROCESS_RUNNING) {
            const char *type;
            cubby_value *ending = execute_ending(&status, &type);
            CUBBY_TRY(send_take(link, type, ending, error));
            link->hold.finished = true;
            return 0;
        }
        uint64_t seen[] = {readers[0].seen, readers[1].seen};
        CUBBY_TRY(any ? 0 : process_poll(link->hold.process, seen, link->wait, error));
    }
}

static int request_accept(exec_socket *link, cubby_value **request, cubby_value **started,
                          cubby_error *error) {
    api_call *call = link->call;
    int64_t timeout_ms = call->state->context->settings->client_timeout_ms;
    CUBBY_TRY(receive(link, cubby_wait_within(link->wait, timeout_ms), request, error));
    if (type_is(*request, "execute")) {
        return execute_start(call, *request, EXEC_SOCKET, &link->hold, started, error);
    }
    if (type_is(*request, "reconnect")) {
        return execute_attach(call, *request, &link->hold, started, error);
    }
    return cubby_fail(error, CUBBY_INVALID, "the first message must be execute or reconnect");
}

static int converse(exec_socket *link, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *request = NULL;
    cubby_value *started = NULL;
    if (request_accept(link, &request, &started, error) < 0) {
        const char *type = link->call->error_type ? link->call->error_type : "CommandError";
        return send_take(link, "error", execute_error(type, error->message), error);
    }
    CUBBY_TRY(send_take(link, "started", started, error));
    pthread_t listener;
    if (!thread_start(&listener, "cubby-listener", listener_run, link)) {
        return cubby_fail_errno(error, "cannot start a thread");
    }
    int result = output_send(link, request, error);
    /* A kill may have come just before a connection's end. And closing first would cut off a slow
     * client, whose output may still be queued here. */
    if (result == CUBBY_DISCONNECTED || (result == 0 && link->sent_bytes > SURELY_TAKEN_BYTES)) {
        cubby_wait_sleep(link->wait, link->call->state->context->settings->client_timeout_ms, "",
                         NULL);
    }
    cubby_cancel_set(link->wait.cancel);
    pthread_join(listener, NULL);
    return result;
}

int api_socket(api_call *call, cubby_error *error) {
    exec_socket link = {.call = call,
                        .hold = {.reads = true},
                        .wait = {CUBBY_NEVER, cubby_cancel_new(call->wait.cancel)}};
    if (!link.wait.cancel) {
        return cubby_fail_memory(error);
    }
    call->answered = true;
    int result = door_upgrade(call->request, &(websocket_options){0}, &link.socket, error);
    if (result == 0) {
        result = converse(&link, error);
        command_hold_clear(&link.hold);
        if (result < 0) {
            bool stopping = cubby_cancel_is_set(call->state->context->draining);
            websocket_close(link.socket, stopping ? CLOSE_GOING_AWAY : CLOSE_SERVER_ERROR,
                            stopping ? "the service is stopping" : error->message);
        }
        websocket_free(link.socket);
    }
    cubby_cancel_free(link.wait.cancel);
    return result;
}
