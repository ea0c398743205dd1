/* Runs a checker with the text on its standard input. */
#include "box/init/files/lint.h"

#include "box/init/files/service.h"
#include "sdk/core/file.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define MAX_COMPLAINT_BYTES 2000

#define IN_PYTHON(check)                                                                    \
    "exec python3 -I -W ignore -c 'import sys\ntext = sys.stdin.buffer.read()\ntry: " check \
    "\nexcept (SyntaxError, ValueError) as mistake: print(mistake); sys.exit(2)' \"$1\""
#define IN_NODE(type) "node --input-type=" type " --check </dev/stdin"

/* Each exits with 2 for a syntax error. */
static const char *const checkers[][2] = {
    {".py", IN_PYTHON("compile(text, sys.argv[1], \"exec\")")},
    {".json", IN_PYTHON("import json; json.loads(text)")},
    {".toml", IN_PYTHON("import tomllib; tomllib.loads(text.decode(\"utf-8-sig\"))")},
    {".sh", "tr -d '\\r' | bash -O extglob -n"},
    {".js", IN_NODE("commonjs") " 2>/dev/null || " IN_NODE("module") " || exit $(($? + 1))"},
    {".cjs", IN_NODE("commonjs") " || exit $(($? + 1))"},
    {".mjs", IN_NODE("module") " || exit $(($? + 1))"},
};

static int exit_status_of(const char *script, const char *path, int input, int output) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawn_file_actions_addclose(&actions, FILE_SERVICE_FD);
    char *const argv[] = {"sh", "-c", (char *)script, "sh", (char *)path, NULL};
    char *const variables[] = {"PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8", NULL};
    pid_t pid = 0;
    int status = -1;
    if (posix_spawn(&pid, "/bin/sh", &actions, NULL, argv, variables) == 0) {
        waitpid(pid, &status, 0);
    }
    posix_spawn_file_actions_destroy(&actions);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

bool lint_refuses(const char *path, cubby_text text, cubby_buffer *complaint) {
    for (size_t i = 0; i < CUBBY_COUNT(checkers); i++) {
        if (!cubby_text_ends_with(cubby_text_of(path), checkers[i][0])) {
            continue;
        }
        CUBBY_AUTO_CLOSE int input = memfd_create("text", MFD_CLOEXEC);
        CUBBY_AUTO_CLOSE int output = memfd_create("complaint", MFD_CLOEXEC);
        if (fd_write_all(input, text, cubby_wait_forever(), "the text", NULL) < 0 ||
            lseek(input, 0, SEEK_SET) < 0 ||
            exit_status_of(checkers[i][1], path, input, output) != 2) {
            return false;
        }
        char words[MAX_COMPLAINT_BYTES];
        ssize_t size = pread(output, words, sizeof words, 0);
        cubby_text said = {words, size > 0 ? (size_t)size : 0};
        cubby_buffer_append_utf8(complaint, cubby_text_trim(said));
        return true;
    }
    return false;
}
