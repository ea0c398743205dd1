/* Writes, masks and rotates the audit log. */
#include "box/service/audit.h"

#include "sdk/core/file.h"

#include <cubby/encoding.h>
#include <cubby/log.h>
#include <fcntl.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define AUDIT_FILE "audit.log"
#define MASK "[masked]"

enum {
    MAX_TEXT_BYTES = 1024, /* Of a command: well short of where the engine cuts it. */
    MAX_LINE_BYTES = 64 << 10,
};

/* Group 1 announces a secret, and what the match holds after it is masked. In LangBot the agent
 * puts a model's text inside a shell's quotes, and a cell inside JSON, so a quote may be escaped.
 */
#define SECRET_WORD "(key|token|secret|passw(or)?d|credentials?)"
static const char secret_pattern[] =
    "((bearer|basic|authorization: *token) +|" SECRET_WORD "[\"'\\]* *[=:] *|"
    "--[a-z-]*" SECRET_WORD " +|://[^/:@ ]*:|(-u|--user) +[^ :]+:)"
    "(\\\\?\"[^\"]*\"?|('\\\\')?'[^']*'?|[^[:space:]\"'&;@]+)";

struct audit {
    pthread_mutex_t mutex;
    regex_t pattern;
    cubby_value *secrets;
    int state_fd, fd;
    int64_t size, max_file_bytes;
    bool failing;
};

audit *audit_new(int64_t max_bytes) {
    audit *log = malloc(sizeof *log);
    if (!log) {
        return NULL;
    }
    *log = (audit){.state_fd = -1, .fd = -1, .max_file_bytes = max_bytes / 2};
    if (regcomp(&log->pattern, secret_pattern, REG_EXTENDED | REG_ICASE) != 0) {
        free(log);
        return NULL;
    }
    pthread_mutex_init(&log->mutex, NULL);
    return log;
}

void audit_free(audit *log) {
    if (log) {
        regfree(&log->pattern);
        cubby_value_free(log->secrets);
        cubby_fd_clear(&log->fd);
        cubby_fd_clear(&log->state_fd);
        pthread_mutex_destroy(&log->mutex);
        free(log);
    }
}

static int open_file(audit *log, cubby_error *error) {
    log->fd = openat(log->state_fd, AUDIT_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    struct stat status;
    if (log->fd < 0 || fstat(log->fd, &status) < 0) {
        return cubby_fail_errno(error, "cannot open " AUDIT_FILE " in the state folder");
    }
    log->size = status.st_size;
    return 0;
}

int audit_start(audit *log, int state_fd, const cubby_value *secrets, cubby_error *error) {
    CUBBY_LOCK(&log->mutex);
    log->secrets = cubby_value_ref(secrets);
    log->state_fd = fcntl(state_fd, F_DUPFD_CLOEXEC, 0);
    return open_file(log, error);
}

/* The start of `text`, masking known secrets before it is cut, so that no half of one is left. */
static void append_without_known(const audit *log, cubby_text text, cubby_buffer *out) {
    const char *limit = text.data + (text.size < MAX_TEXT_BYTES ? text.size : MAX_TEXT_BYTES);
    while (text.data < limit) {
        size_t hidden = 0;
        for (size_t i = 0; i < cubby_count(log->secrets) && hidden == 0; i++) {
            cubby_text secret = cubby_as_text(cubby_at(log->secrets, i));
            hidden = cubby_text_starts_with(text, secret.data) ? secret.size : 0;
        }
        if (hidden > 0) {
            cubby_buffer_append_string(out, MASK);
        } else {
            cubby_buffer_append(out, *text.data ? text.data : " ", 1);
        }
        size_t step = hidden > 0 ? hidden : 1;
        text = (cubby_text){text.data + step, text.size - step};
    }
    if (text.size > 0) {
        cubby_buffer_append_string(out, " [cut]");
    }
}

static cubby_value *masked_command(const audit *log, cubby_text command) {
    CUBBY_AUTO_BUFFER cubby_buffer start = cubby_buffer_init(MAX_LINE_BYTES);
    append_without_known(log, command, &start);
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(MAX_LINE_BYTES);
    const char *rest = cubby_buffer_text(&start).data;
    regmatch_t found[2];
    while (regexec(&log->pattern, rest, CUBBY_COUNT(found), found, 0) == 0) {
        cubby_buffer_printf(&out, "%.*s" MASK, (int)found[1].rm_eo, rest);
        rest += found[0].rm_eo;
    }
    cubby_buffer_append_string(&out, rest);
    return cubby_string_take(&out);
}

static int append_line(audit *log, cubby_text line, cubby_error *error) {
    if (log->fd >= 0 && log->size + (int64_t)line.size > log->max_file_bytes) {
        cubby_fd_clear(&log->fd);
        renameat(log->state_fd, AUDIT_FILE, log->state_fd, AUDIT_FILE ".1");
    }
    if (log->fd < 0) {
        CUBBY_TRY(open_file(log, error));
    }
    log->size += (int64_t)line.size;
    return fd_write_all(log->fd, line, cubby_wait_forever(), AUDIT_FILE, error);
}

void audit_record(void *user, const cubby_value *record) {
    audit *log = user;
    CUBBY_LOCK(&log->mutex);
    if (log->state_fd < 0) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *entry = CUBBY_OBJECT_OF({"time_ms", cubby_int(cubby_epoch_ms())});
    cubby_object_merge(entry, record);
    const cubby_value *command = cubby_get(record, "command");
    if (command) {
        cubby_object_set_take(entry, "command", masked_command(log, cubby_as_text(command)));
    }
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(MAX_LINE_BYTES);
    cubby_error error;
    int result = cubby_json_write(&line, entry, &error);
    if (result == 0) {
        cubby_buffer_append_string(&line, "\n");
        result = append_line(log, cubby_buffer_text(&line), &error);
    }
    if (result < 0 && !log->failing) {
        cubby_log(CUBBY_LOG_ERROR, "the audit log is losing records: %s", error.message);
    }
    log->failing = result < 0;
}
