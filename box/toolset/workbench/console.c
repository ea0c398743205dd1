/* Sending a request to a lasting program, and finding where its output ends. */
#include "box/toolset/workbench/console.h"

#include "box/toolset/common/progress.h"
#include "sdk/core/file.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#define REQUEST_CHANNEL 1
#define PIECE_BYTES ((size_t)64 << 10)
#define MAX_MARK_BYTES (sizeof CONSOLE_MARK + 21)
#define REPORT_WAIT_MS 10000
#define CALLED_OFF_PATIENCE_MS 300

static void end_program(session *self) {
    process_kill(self->process);
    process_wait(self->process, cubby_wait_for(2000), NULL);
    self->running = false;
}

int console_send(session *self, cubby_text request, cubby_wait wait, cubby_error *error) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    self->began_ticks = (now.tv_sec * 1000 + now.tv_nsec / 1000000) * sysconf(_SC_CLK_TCK) / 1000;
    int result = fd_write_all(self->channels[REQUEST_CHANNEL], request, wait, "the request", error);
    self->running = true;
    if (result < 0) {
        end_program(self);
    }
    /* A program that died has said why in its output, which awaiting collects. */
    return result == CUBBY_DISCONNECTED ? 0 : result;
}

/* The size of the mark that `text` starts with, 0 if it is none, or -1 if more must come first. */
static ssize_t mark_size(cubby_text text, uint64_t *number) {
    size_t at = strlen(CONSOLE_MARK);
    if (memcmp(text.data, CONSOLE_MARK, text.size < at ? text.size : at) != 0) {
        return 0;
    }
    for (*number = 0; at < text.size && at < MAX_MARK_BYTES; at++) {
        if (text.data[at] < '0' || text.data[at] > '9') {
            return text.data[at] == CONSOLE_MARK_END ? (ssize_t)at + 1 : 0;
        }
        *number = *number * 10 + (uint64_t)(text.data[at] - '0');
    }
    return at < MAX_MARK_BYTES ? -1 : 0;
}

static void add_output(transcript *output, cubby_text text) {
    transcript_add(output, text);
    progress_add(text);
}

/* Moves `text`, without marks, into the output, up to this request's mark, when it gives true. It
 * leaves in `text` what follows that, or an end that is not whole yet. */
static bool sift(const session *self, cubby_text *text, transcript *output) {
    for (const char *found; (found = memchr(text->data, CONSOLE_MARK[0], text->size)) != NULL;) {
        size_t before = (size_t)(found - text->data);
        add_output(output, (cubby_text){text->data, before});
        *text = (cubby_text){found, text->size - before};
        uint64_t number = 0;
        ssize_t size = mark_size(*text, &number);
        if (size < 0) {
            return false;
        }
        transcript_add(output, (cubby_text){found, size == 0});
        size_t used = size == 0 ? 1 : (size_t)size;
        *text = (cubby_text){found + used, text->size - used};
        if (size > 0 && number == self->request) {
            return true;
        }
    }
    cubby_text whole = cubby_text_whole_chars(*text);
    add_output(output, whole);
    *text = (cubby_text){text->data + whole.size, text->size - whole.size};
    return false;
}

/* Gives 1 with this request's report, 0 if none has begun to come and `expected` is false, or an
 * error. Reports of earlier requests are dropped. */
static int report_read(session *self, bool expected, cubby_buffer *report) {
    int fd = self->channels[REQUEST_CHANNEL];
    cubby_wait wait = cubby_wait_for(REPORT_WAIT_MS);
    char number[24];
    int number_size = snprintf(number, sizeof number, "%" PRIu64 " ", self->request);
    for (;;) {
        char piece[PIECE_BYTES];
        ssize_t count = recv(fd, piece, sizeof piece, MSG_PEEK | MSG_DONTWAIT);
        if (count < 0 && errno == EAGAIN && !expected && report->size == 0) {
            return 0;
        }
        if (count < 0 && errno == EAGAIN) {
            CUBBY_TRY(cubby_wait_fd(wait, fd, POLLIN, "a report", NULL));
            continue;
        }
        if (count <= 0) {
            return CUBBY_DISCONNECTED;
        }
        size_t size = strnlen(piece, (size_t)count);
        bool whole = size < (size_t)count;
        CUBBY_TRY(cubby_buffer_append(report, piece, size));
        CUBBY_TRY(cubby_wait_check(wait, "a report", NULL));
        recv(fd, piece, size + whole, MSG_DONTWAIT);
        bool ours = whole && cubby_text_starts_with(cubby_buffer_text(report), number);
        cubby_buffer_consume(report, ours ? (size_t)number_size : whole ? SIZE_MAX : 0);
        if (ours) {
            return 1;
        }
    }
}

static int collect(session *self, transcript *output, cubby_buffer *report, cubby_wait wait,
                   cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer piece = cubby_buffer_init(PIECE_BYTES);
    bool mark_may_be_lost = false;
    uint64_t at_start = process_inspect(self->process).written[PROCESS_STDOUT];
    for (;;) {
        process_status status = process_inspect(self->process);
        uint64_t seen[2] = {self->offset, status.written[PROCESS_STDERR]};
        cubby_buffer_truncate(&piece, 0);
        uint64_t skipped = process_read(self->process, PROCESS_STDOUT, seen, PIECE_BYTES, &piece);
        transcript_skip(output, skipped);
        mark_may_be_lost |= skipped > 0;
        cubby_text rest = cubby_buffer_text(&piece);
        bool marked = sift(self, &rest, output);
        self->offset = seen[0] - rest.size;
        process_acknowledge(self->process, PROCESS_STDOUT, self->offset);
        bool caught_up = seen[0] >= status.written[PROCESS_STDOUT];
        int reported = 0;
        if (marked || (mark_may_be_lost && caught_up)) {
            reported = report_read(self, marked, report);
        }
        if (reported < 0) {
            cubby_buffer_clear(report);
            end_program(self);
        }
        if (reported != 0 || (caught_up && status.end != PROCESS_RUNNING)) {
            self->running = false;
            return 0;
        }
        /* What has already been printed is collected even when no time is left. */
        if (caught_up || seen[0] > at_start) {
            CUBBY_TRY(cubby_wait_check(wait, "the output", error));
            CUBBY_TRY(process_poll(self->process, seen, wait, error));
        }
    }
}

/* While somebody listens, the program waits for them. At other times it must not be held up. */
int console_await(session *self, transcript *output, cubby_buffer *report, cubby_wait wait,
                  cubby_error *error) {
    process_set_lossless(self->process, true);
    int result = collect(self, output, report, wait, error);
    process_set_lossless(self->process, false);
    self->called_off = result == CUBBY_CANCELLED;
    return result;
}

transcript console_transcript(box *box) {
    return transcript_init_in(box, TRANSCRIPT_END_CHARS, TRANSCRIPT_END_CHARS);
}

bool console_write(session *self, transcript *output, cubby_buffer *content) {
    bool cut = transcript_write(output, content);
    if (cut) {
        overflow_finish(&output->whole, "output", &self->notices);
    }
    return cut;
}

void console_note_timeout(session *self, int64_t seconds, cubby_wait wait) {
    if (cubby_wait_left_ms(wait) == 0) {
        session_notice(self, "It timed out at its caller's deadline, and was interrupted.");
    } else {
        session_notice(self, "It timed out after %" PRId64 " s, and was interrupted.", seconds);
    }
}

bool console_interrupt(session *self, transcript *output, cubby_buffer *report) {
    /* The first spares the shell: a SIGINT that meets it as it ends a request can kill it. */
    static const struct {
        int signal;
        session_target target;
        int patience_ms;
    } steps[] = {
        {SIGINT, SESSION_JOB, 1000},
        {SIGINT, SESSION_FOREGROUND, 3000},
        {SIGKILL, SESSION_FOREGROUND, 3000},
    };
    /* A user who says stop waits for it, and means all that the command has started. */
    bool hurried = self->called_off && self->runs_commands;
    if (console_await(self, output, report, cubby_wait_for(0), NULL) == 0) {
        return false;
    }
    for (size_t i = 0; i < CUBBY_COUNT(steps); i++) {
        session_signal(self, steps[i].signal, steps[i].target);
        int patience_ms = hurried ? CALLED_OFF_PATIENCE_MS : steps[i].patience_ms;
        bool ended = console_await(self, output, report, cubby_wait_for(patience_ms), NULL) == 0;
        if (hurried) {
            session_kill_newcomers(self);
        }
        if (ended) {
            return steps[i].signal == SIGKILL;
        }
    }
    end_program(self);
    return true;
}
