/* engine_timer STATE: reads lines of "JOB COUNT", does the job that many times, and prints the
 * median in milliseconds. */
#include "box/engine/process.h"
#include "box/toolset/toolset.h"

#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

#define MAX_BOXES 2000
#define BOX_LOCALE "LANG=C.UTF-8" /* Bash loads it at every start, in a box or not. */

static struct {
    engine *engine;
    box *boxes[MAX_BOXES];
    size_t count, turn;
} bench;

static int spawn(char *const *argv, char *variable, cubby_error *error) {
    pid_t pid;
    int status = -1;
    if (posix_spawn(&pid, argv[0], NULL, NULL, argv, (char *[]){variable, NULL}) == 0) {
        waitpid(pid, &status, 0);
    }
    return status == 0 ? 0 : cubby_fail(error, CUBBY_SYSTEM, "%s failed", argv[0]);
}

static int plain(cubby_error *error) {
    return spawn((char *[]){"/bin/sh", "-c", "true", NULL}, NULL, error);
}

static int plain_bash(cubby_error *error) {
    return spawn((char *[]){"/bin/bash", "-c", "true", NULL}, BOX_LOCALE, error);
}

static int bare(cubby_error *error) {
    char words[] = "/usr/bin/bwrap --unshare-all --die-with-parent --ro-bind /usr /usr "
                   "--symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64 "
                   "--proc /proc --dev /dev --tmpfs /tmp /bin/bash -c true";
    char *argv[32] = {0}, *rest = words;
    for (size_t i = 0; rest; i++) {
        argv[i] = strsep(&rest, " ");
    }
    return spawn(argv, BOX_LOCALE, error);
}

static int run_in(box *box, cubby_error *error) {
    AUTO_PROCESS process *process = NULL;
    process_spec spec = {.script = cubby_text_of("true"), .prefer_bash = true, .timeout_ms = 30000};
    CUBBY_TRY(process_start(box, &spec, cubby_wait_forever(), &process, error));
    CUBBY_TRY(process_wait(process, cubby_wait_forever(), error));
    return process_inspect(process).exit_code ? cubby_fail(error, CUBBY_SYSTEM, "true failed") : 0;
}

static int add(cubby_error *error) {
    char name[24];
    snprintf(name, sizeof name, "%zu", bench.count);
    box **slot = &bench.boxes[bench.count];
    CUBBY_TRY(box_open(bench.engine, &(box_key){"bench", "", name}, BOX_CREATE, NULL, slot, error));
    bench.count++;
    return run_in(*slot, error);
}

static int drop(cubby_error *error) {
    AUTO_BOX box *box = bench.boxes[--bench.count];
    return box_delete(box, cubby_wait_forever(), error);
}

/* In each box in turn. */
static int warm(cubby_error *error) {
    return run_in(bench.boxes[bench.turn++ % bench.count], error);
}

static int use_tool(const char *name, const char *key, const char *text, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *arguments = CUBBY_OBJECT_OF({key, cubby_string(text)});
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    CUBBY_TRY(toolset_call(bench.boxes[0], name, arguments, cubby_wait_forever(), &result, error));
    return cubby_get_bool(result, "ok", false) ? 0
                                               : cubby_fail(error, CUBBY_SYSTEM, "%s failed", name);
}

static int shell(cubby_error *error) {
    return use_tool("shell", "command", "true", error);
}

static int python(cubby_error *error) {
    return use_tool("python", "code", "x = 1", error);
}

static const struct {
    const char *name;
    int (*run)(cubby_error *error);
} jobs[] = {
    {"plain", plain}, {"plain_bash", plain_bash}, {"bare", bare},    {"add", add}, {"drop", drop},
    {"warm", warm},   {"shell", shell},           {"python", python}};

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int ascending(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static int line_serve(char *line, cubby_error *error) {
    const char *name = strsep(&line, " ");
    size_t count = line ? strtoul(line, NULL, 10) : 0;
    for (size_t job = 0; job < CUBBY_COUNT(jobs) && count > 0 && count <= MAX_BOXES; job++) {
        if (strcmp(jobs[job].name, name) != 0) {
            continue;
        }
        double taken[MAX_BOXES];
        for (size_t i = 0; i < count; i++) {
            double began_ms = now_ms();
            CUBBY_TRY(jobs[job].run(error));
            taken[i] = now_ms() - began_ms;
        }
        qsort(taken, count, sizeof *taken, ascending);
        printf("%f\n", taken[count / 2]);
        return fflush(stdout);
    }
    return cubby_fail(error, CUBBY_INVALID, "there is no job %s of that count", name);
}

int main(int argc, char **argv) {
    engine_settings settings = engine_settings_default();
    settings.state_dir = argc == 2 ? argv[1] : NULL;
    settings.max_warm_boxes = settings.max_boxes = MAX_BOXES - 1;
    settings.min_free_disk_bytes = 0;
    cubby_error error;
    int code = engine_open(&settings, &bench.engine, &error);
    for (char line[64]; code == 0 && fgets(line, sizeof line, stdin);) {
        code = line_serve(line, &error);
    }
    while (bench.count > 0) {
        box_release(bench.boxes[--bench.count]);
    }
    engine_close(bench.engine);
    if (code != 0) {
        fprintf(stderr, "engine_timer: %s\n", error.message);
    }
    return code != 0;
}
