/* The parent only forks, waits and prints, so it has no thread to make forking unsafe. */
#include "tools/harness/suite.h"

#include "box/tree/tree.h"
#include "sdk/core/file.h"
#include "system/signals.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define STOP_SIGNALS (SIGNALS_STOP | SIGNALS_EVEN_IGNORED)

enum {
    GRACE_MS = 10000, /* For a scenario that is out of time to say where, and to stop. */
    MAX_LOG_BYTES = 64 << 20,
};

typedef struct job {
    pid_t pid; /* 0 when the slot is free. */
    const char *path;
    bool json;
    bool killed;
    int log_fd;
    int64_t started_ms;
    int64_t kill_at_ms;
    char folder[PATH_MAX];
} job;

typedef struct suite {
    const suite_options *options;
    job *jobs;
    size_t running, passed, failed;
    bool interrupted;
} suite;

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

int suite_find(const char *path, cubby_value *paths, cubby_error *error) {
    CUBBY_AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0 && errno != ENOTDIR) {
        return cubby_fail_errno(error, "cannot read %s", path);
    }
    if (count < 0) {
        cubby_array_push_take(paths, cubby_string(path));
    }
    int code = 0;
    for (int i = 0; i < count; i++) {
        CUBBY_AUTO_FREE struct dirent *entry = entries[i];
        bool slashed = cubby_text_ends_with(cubby_text_of(path), "/");
        CUBBY_AUTO_VALUE cubby_value *inner =
            cubby_string_printf("%s%s%s", path, slashed ? "" : "/", entry->d_name);
        cubby_text name = cubby_as_text(inner);
        struct stat status;
        bool folder = lstat(name.data, &status) == 0 && S_ISDIR(status.st_mode);
        if (code == 0 && (folder || cubby_text_ends_with(name, ".json"))) {
            code = suite_find(name.data, paths, error);
        }
    }
    return code;
}

static bool play_in_child(const suite *self, const job *own) {
    signals_release(SIGNAL(SIGCHLD));
    AUTO_INTERRUPT cubby_wait wait = interrupt_catch(STOP_SIGNALS);
    stage_options options = {.path = own->path,
                             .folder = own->folder,
                             .plugin = self->options->plugin,
                             .read_box_flags = self->options->read_box_flags,
                             .json = own->json,
                             .verbose = self->options->verbose,
                             .wait = {own->started_ms + self->options->timeout_ms, wait.cancel}};
    return stage_play(&options);
}

static void remove_folder(const char *folder) {
    CUBBY_AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cubby_error error;
    if (fd >= 0 && tree_empty(fd, cubby_wait_forever(), &error) < 0) {
        fprintf(stderr, "cubby: cannot remove %s: %s\n", folder, error.message);
    }
    rmdir(folder);
}

static int job_start(suite *self, job *next, cubby_error *error) {
    const char *temporary = getenv("TMPDIR");
    snprintf(next->folder, sizeof next->folder, "%s/cubby-test-XXXXXX",
             temporary && *temporary == '/' ? temporary : "/tmp");
    CUBBY_AUTO_CLOSE int log_fd = memfd_create("scenario log", MFD_CLOEXEC);
    if (log_fd < 0 || fcntl(log_fd, F_SETFL, O_APPEND) < 0 || !mkdtemp(next->folder)) {
        return cubby_fail_errno(error, "cannot make %s", next->folder);
    }
    /* The boxes of a root engine have another user, which must get through to its workspace. */
    chmod(next->folder, 0711);
    next->started_ms = cubby_now_ms();
    next->kill_at_ms = next->started_ms + self->options->timeout_ms + GRACE_MS;
    fflush(NULL);
    pid_t pid = signals_fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(log_fd, STDOUT_FILENO);
        dup2(log_fd, STDERR_FILENO);
        exit(play_in_child(self, next) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (pid < 0) {
        int code = cubby_fail_errno(error, "cannot start a process");
        remove_folder(next->folder);
        return code;
    }
    next->pid = pid;
    next->log_fd = cubby_fd_move(&log_fd);
    self->running++;
    return 0;
}

static void print_indented(cubby_text text) {
    while (text.size > 0) {
        const char *end = memchr(text.data, '\n', text.size);
        size_t length = end ? (size_t)(end - text.data) : text.size;
        printf("     %.*s\n", (int)length, text.data);
        length += end != NULL;
        text = (cubby_text){text.data + length, text.size - length};
    }
}

static void job_finish(suite *self, job *done, int status) {
    CUBBY_AUTO_CLOSE int log_fd = done->log_fd;
    bool passed = WIFEXITED(status) && WEXITSTATUS(status) == 0;
    printf("%s %s (%s, %.2f s)\n", passed ? "ok  " : "FAIL", done->path,
           done->json ? "json" : "msgpack", (double)(cubby_now_ms() - done->started_ms) / 1000);
    if (!passed || self->options->verbose) {
        CUBBY_AUTO_BUFFER cubby_buffer log = cubby_buffer_init(MAX_LOG_BYTES);
        lseek(log_fd, 0, SEEK_SET);
        fd_read_all(log_fd, &log, cubby_wait_forever(), "the log", NULL);
        print_indented(cubby_buffer_text(&log));
    }
    if (done->killed) {
        printf("     it did not stop in time, and was killed\n");
    } else if (WIFSIGNALED(status)) {
        printf("     it crashed: %s\n", strsignal(WTERMSIG(status)));
    }
    fflush(stdout);
    remove_folder(done->folder);
    done->pid = 0;
    self->running--;
    self->passed += passed;
    self->failed += !passed;
}

/* Waits for a signal or for the next job to be overdue, and deals with whatever has happened. */
static void tend(suite *self) {
    cubby_wait wait = cubby_wait_forever();
    for (job *each = self->jobs; each < self->jobs + self->options->jobs; each++) {
        if (each->pid && !each->killed) {
            wait = cubby_wait_within(wait, each->kill_at_ms - cubby_now_ms());
        }
    }
    int number = signals_next(wait);
    bool stopping = number == SIGINT || number == SIGTERM;
    for (job *each = self->jobs; each < self->jobs + self->options->jobs; each++) {
        int status;
        if (each->pid && waitpid(each->pid, &status, WNOHANG) == each->pid) {
            job_finish(self, each, status);
        } else if (each->pid && stopping && !self->interrupted) {
            kill(each->pid, SIGTERM);
            each->kill_at_ms = cubby_now_ms() + GRACE_MS;
        } else if (each->pid && (stopping || cubby_now_ms() >= each->kill_at_ms)) {
            kill(each->pid, SIGKILL);
            each->killed = true;
        }
    }
    self->interrupted = self->interrupted || stopping;
}

static void run_when_free(suite *self, const char *path, bool json) {
    while (self->running == (size_t)self->options->jobs) {
        tend(self);
    }
    job *next = self->jobs;
    while (next->pid) {
        next++;
    }
    *next = (job){.path = path, .json = json};
    cubby_error error;
    if (!self->interrupted && job_start(self, next, &error) < 0) {
        printf("FAIL %s\n     %s\n", path, error.message);
        self->failed++;
    }
}

bool suite_run(const suite_options *options, const cubby_value *paths) {
    CUBBY_AUTO_FREE job *jobs = calloc((size_t)options->jobs, sizeof *jobs);
    suite self = {.options = options, .jobs = jobs};
    cubby_error error;
    if (signals_catch(STOP_SIGNALS | SIGNAL(SIGCHLD), &error) < 0) {
        fprintf(stderr, "cubby: %s\n", error.message);
        return false;
    }
    /* Inherited by each child, whose last words then survive a crash. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; jobs && i < cubby_count(paths); i++) {
        const char *path = cubby_as_text(cubby_at(paths, i)).data;
        if (options->msgpack) {
            run_when_free(&self, path, false);
        }
        if (options->json) {
            run_when_free(&self, path, true);
        }
    }
    while (self.running > 0) {
        tend(&self);
    }
    printf("%s%zu passed, %zu failed\n", self.interrupted ? "interrupted\n" : "", self.passed,
           self.failed);
    return self.failed == 0 && self.passed > 0 && !self.interrupted;
}
