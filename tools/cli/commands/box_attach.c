/* The calling thread copies output, a second one input, and a third passes signals on. */
#include "tools/cli/commands/box_attach.h"

#include "sdk/core/file.h"
#include "system/signals.h"

#include <cubby/encoding.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <termios.h>

#define READ_MS 40000
#define LEAST_READ_MS 1000
#define BRIEF_CALL_MS 2000
#define INPUT_BYTES ((size_t)256 << 10)
#define END_OF_FILE_KEY "\x04"

/* SIGHUP stays caught. A terminal that closes sends it twice, and the second must not end this
 * command before it has killed the box's. */
#define RELEASED (SIGNALS_STOP | SIGNAL(SIGQUIT) | SIGNAL(SIGWINCH))
#define CAUGHT (RELEASED | SIGNAL(SIGHUP))

typedef struct attachment {
    const box_command *command;
    char id[33];
    bool terminal;
    int64_t timeout_ms;
    cubby_wait wait; /* Cancelled to end all three threads. */
    atomic_int ending_signal;
    cubby_error input_error; /* The input thread's, until it is joined. */
    cubby_error output_error;
} attachment;

static int call_take(const attachment *attachment, const char *action, cubby_value *data,
                     cubby_wait wait, cubby_value **reply, cubby_error *error) {
    cubby_object_set_take(data, "id", cubby_string(attachment->id));
    return box_command_call_take(attachment->command, action, data, wait, reply, error);
}

static cubby_value *window_size(void) {
    struct winsize size;
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row == 0) {
        return cubby_object();
    }
    return CUBBY_OBJECT_OF({"rows", cubby_int(size.ws_row)}, {"columns", cubby_int(size.ws_col)});
}

/* The first interrupt is the process's to handle. A second, or any other signal, kills it. */
static void *relay_signals(void *user) {
    attachment *attachment = user;
    bool interrupted = false;
    for (int number; (number = signals_next(attachment->wait)) != 0;) {
        cubby_wait brief = cubby_wait_within(attachment->wait, BRIEF_CALL_MS);
        if (number == SIGWINCH) {
            if (attachment->terminal) {
                (void)call_take(attachment, "process_resize", window_size(), brief, NULL, NULL);
            }
        } else if (number == SIGINT && !interrupted) {
            interrupted = true;
            (void)call_take(attachment, "process_signal",
                            CUBBY_OBJECT_OF({"signal", cubby_int(SIGINT)}), brief, NULL, NULL);
        } else {
            atomic_store(&attachment->ending_signal, number);
            signals_release(RELEASED);
            cubby_cancel_set(attachment->wait.cancel);
            break;
        }
    }
    return NULL;
}

static int copy_input(attachment *attachment, cubby_error *error) {
    CUBBY_AUTO_FREE char *bytes = malloc(INPUT_BYTES);
    if (!bytes) {
        return cubby_fail_memory(error);
    }
    for (int64_t offset = 0;
         cubby_wait_fd(attachment->wait, STDIN_FILENO, POLLIN, "input", NULL) == 0;) {
        ssize_t count = read(STDIN_FILENO, bytes, INPUT_BYTES);
        if (count < 0 && (errno == EINTR || errno == EAGAIN)) {
            continue;
        }
        if (count < 0) {
            return cubby_fail_errno(error, "cannot read standard input");
        }
        cubby_text text = {bytes, (size_t)count};
        text = count == 0 && attachment->terminal ? cubby_text_of(END_OF_FILE_KEY) : text;
        cubby_value *data = CUBBY_OBJECT_OF({"offset", cubby_int(offset)},
                                            {"bytes", cubby_bytes(text.data, text.size)},
                                            {"close", cubby_bool(text.size == 0)});
        CUBBY_AUTO_VALUE cubby_value *reply = NULL;
        CUBBY_TRY(call_take(attachment, "process_write", data, attachment->wait, &reply, error));
        if (count == 0 || cubby_get_bool(reply, "closed", false)) {
            break;
        }
        offset += count;
    }
    return 0;
}

static void *relay_input(void *user) {
    attachment *attachment = user;
    cubby_error error;
    if (copy_input(attachment, &error) < 0 && !cubby_cancel_is_set(attachment->wait.cancel)) {
        attachment->input_error = error;
        cubby_cancel_set(attachment->wait.cancel);
    }
    return NULL;
}

/* Writes what a read brought, and gives whether there was anything. */
static int write_output(const attachment *attachment, const cubby_value *reply, int64_t offsets[2],
                        cubby_error *error) {
    static const char *const names[] = {"stdout", "stderr"};
    bool any = false;
    for (int i = 0; i < 2; i++) {
        cubby_text bytes = cubby_get_text(reply, names[i]);
        if (fd_write_all(STDOUT_FILENO + i, bytes, attachment->wait, names[i], error) < 0) {
            return error->code;
        }
        offsets[i] += (int64_t)bytes.size;
        any = any || bytes.size > 0;
    }
    return any;
}

static int copy_output(attachment *attachment, cubby_value **status, cubby_error *error) {
    int64_t deadline_ms =
        attachment->timeout_ms ? cubby_now_ms() + attachment->timeout_ms : CUBBY_NEVER;
    int64_t offsets[2] = {0};
    for (;;) {
        /* Output may still be due after the deadline, if ours is being read slowly. */
        int64_t left_ms = deadline_ms - cubby_now_ms();
        int64_t read_ms = left_ms > READ_MS ? READ_MS : left_ms < 0 ? LEAST_READ_MS : left_ms + 1;
        cubby_value *data = CUBBY_OBJECT_OF({"stdout_offset", cubby_int(offsets[0])},
                                            {"stderr_offset", cubby_int(offsets[1])});
        CUBBY_AUTO_VALUE cubby_value *reply = NULL;
        CUBBY_TRY(call_take(attachment, "process_read", data,
                            cubby_wait_within(attachment->wait, read_ms), &reply, error));
        int any = write_output(attachment, reply, offsets, &attachment->output_error);
        if (any < 0) {
            return cubby_fail(error, any, "%s", attachment->output_error.message);
        }
        if (cubby_get(reply, "status")) {
            *status = cubby_value_ref(cubby_get(reply, "status"));
            return 0;
        }
        if (!any && left_ms < -CLIENT_GRACE_MS) {
            return cubby_fail(error, CUBBY_TIMED_OUT,
                              "the client gave up: the box had not ended the command %d s after "
                              "its deadline",
                              CLIENT_GRACE_MS / 1000);
        }
    }
}

static int relay(attachment *attachment, bool has_input, cubby_value **status, cubby_error *error) {
    struct termios cooked;
    bool raw = attachment->terminal && tcgetattr(STDIN_FILENO, &cooked) == 0;
    if (raw) {
        struct termios settings = cooked;
        cfmakeraw(&settings);
        tcsetattr(STDIN_FILENO, TCSADRAIN, &settings);
    }
    void *(*const jobs[])(void *) = {relay_signals, relay_input};
    pthread_t threads[CUBBY_COUNT(jobs)];
    size_t wanted = has_input ? 2 : 1;
    size_t running = 0;
    while (running < wanted &&
           pthread_create(&threads[running], NULL, jobs[running], attachment) == 0) {
        running++;
    }
    int result = running < wanted ? cubby_fail(error, CUBBY_SYSTEM, "cannot start a thread")
                                  : copy_output(attachment, status, error);
    cubby_cancel_set(attachment->wait.cancel);
    while (running > 0) {
        pthread_join(threads[--running], NULL);
    }
    if (raw) {
        tcsetattr(STDIN_FILENO, TCSADRAIN, &cooked);
    }
    if (result == CUBBY_CANCELLED && attachment->input_error.code < 0) {
        *error = attachment->input_error;
        return error->code;
    }
    return result;
}

static int report_end(const attachment *attachment, const cubby_value *status) {
    cubby_text end = cubby_get_text(status, "end");
    cubby_error message;
    if (cubby_get(status, "notice")) {
        cubby_fail(&message, CUBBY_LIMIT, "%s", cubby_get_text(status, "notice").data);
        command_fail(&message);
    }
    if (cubby_text_equals(end, "exited")) {
        return (int)(cubby_get_int(status, "exit_code", EXIT_FAILED) & 0xFF);
    }
    if (cubby_text_equals(end, "timed_out")) {
        cubby_fail(&message, CUBBY_TIMED_OUT, "timed out: the box killed the command after %g s",
                   (double)attachment->timeout_ms / 1000);
        command_fail(&message);
        return EXIT_TIMED_OUT;
    }
    cubby_fail(&message, CUBBY_UNAVAILABLE, "the command %s",
               cubby_text_equals(end, "killed") ? "was killed" : "was lost with its box");
    return command_fail(&message);
}

static int start_take(attachment *attachment, cubby_value *start, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *data = start;
    attachment->wait = (cubby_wait){CUBBY_NEVER, cubby_cancel_new(NULL)};
    CUBBY_TRY(attachment->wait.cancel ? signals_catch(CAUGHT, error) : cubby_fail_memory(error));
    CUBBY_AUTO_VALUE cubby_value *size = window_size();
    cubby_object_merge(data, size);
    cubby_object_set_take(data, "instance",
                          cubby_value_ref(cubby_get(attachment->command->box, "instance")));
    cubby_random_hex(attachment->id, sizeof attachment->id);
    return call_take(attachment, "process_start", CUBBY_MOVE(data), cubby_wait_for(BOX_CALL_MS),
                     NULL, error);
}

int box_attach_take(const box_command *command, cubby_value *start) {
    attachment attachment = {.command = command,
                             .terminal = cubby_get_bool(start, "terminal", false),
                             .timeout_ms = cubby_get_int(start, "timeout_ms", 0)};
    bool has_input = cubby_get_bool(start, "stdin", false);
    cubby_error error;
    CUBBY_AUTO_VALUE cubby_value *status = NULL;
    int result = start_take(&attachment, start, &error);
    if (result == 0) {
        result = relay(&attachment, has_input, &status, &error);
    }
    signals_release(RELEASED);
    if (result == 0 || result == CUBBY_CANCELLED || attachment.output_error.code < 0 ||
        attachment.input_error.code < 0) {
        (void)call_take(&attachment, "process_forget", cubby_object(),
                        cubby_wait_for(BRIEF_CALL_MS), NULL, NULL);
    }
    cubby_cancel_free(attachment.wait.cancel);
    if (result == 0) {
        return report_end(&attachment, status);
    }
    if (atomic_load(&attachment.ending_signal)) {
        return EXIT_SIGNALLED + atomic_load(&attachment.ending_signal);
    }
    if (attachment.output_error.code == CUBBY_DISCONNECTED) {
        return EXIT_SIGNALLED + SIGPIPE;
    }
    command_fail(&error);
    return result == CUBBY_TIMED_OUT ? EXIT_TIMED_OUT : EXIT_FAILED;
}
