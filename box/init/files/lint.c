/* Runs a checker with the text on its standard input. */
#include "box/init/files/lint.h"

#include "box/init/files/program.h"
#include "sdk/core/file.h"

#include <sys/mman.h>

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

bool lint_refuses(const char *path, cubby_text text, cubby_buffer *complaint) {
    for (size_t i = 0; i < CUBBY_COUNT(checkers); i++) {
        if (!cubby_text_ends_with(cubby_text_of(path), checkers[i][0])) {
            continue;
        }
        CUBBY_AUTO_CLOSE int input = memfd_create("text", MFD_CLOEXEC);
        CUBBY_AUTO_CLOSE int output = memfd_create("complaint", MFD_CLOEXEC);
        if (fd_write_all(input, text, cubby_wait_forever(), "the text", NULL) < 0 ||
            lseek(input, 0, SEEK_SET) < 0 ||
            program_wait(
                program_start(checkers[i][1], path, NULL, (int[]){input, output, output})) != 2) {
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
