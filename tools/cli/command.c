/* Dispatching sub-commands and reporting their failures. */
#include "tools/cli/command.h"

#include "system/terminal_text.h"

#include <stdio.h>
#include <string.h>

/* A message may quote a box or a peer, whose control characters must not reach a terminal. */
static void print_message(const char *message) {
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(16384);
    terminal_text_append(&line, cubby_text_of(message), true);
    (void)fprintf(stderr, "cubby: %s\n", cubby_buffer_text(&line).data);
}

int command_fail(const cubby_error *error) {
    print_message(error->message);
    return EXIT_FAILED;
}

int command_misuse(const char *format, ...) {
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    print_message(message);
    return EXIT_USAGE;
}

static void print_verbs(FILE *out, const char *parent, const command *const *verbs, size_t count) {
    (void)fprintf(out, "Usage: %s COMMAND [OPTIONS]\n\n", parent);
    for (size_t i = 0; i < count; i++) {
        (void)fprintf(out, "  %-9s %s\n", verbs[i]->name, verbs[i]->summary);
    }
    (void)fprintf(out, "\nRun `%s COMMAND --help` for its options.\n", parent);
}

int command_dispatch(const char *parent, const command *const *verbs, size_t count, int argc,
                     char **argv) {
    if (argc < 2) {
        print_verbs(stderr, parent, verbs, count);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0) {
        print_verbs(stdout, parent, verbs, count);
        return EXIT_DONE;
    }
    for (size_t i = 0; i < count; i++) {
        if (strcmp(argv[1], verbs[i]->name) == 0) {
            return verbs[i]->run(argc - 1, argv + 1);
        }
    }
    return command_misuse("there is no command `%s %s`: see `%s --help`", parent, argv[1], parent);
}
