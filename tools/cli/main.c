/* The `cubby` command: hands over to the sub-command that its first argument names. */
#include "tools/bot/mcp/keeper.h"
#include "tools/cli/command.h"
#include "tools/cli/owner_process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

extern const command *const __start_cubby_commands[] __attribute__((weak));
extern const command *const __stop_cubby_commands[] __attribute__((weak));

int main(int argc, char **argv) {
    /* With one of these closed, a database or a socket would take its place and get our output. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) {
            return EXIT_FAILED;
        }
    }
    (void)signal(SIGPIPE, SIG_IGN);
    if (argc == 1 && strcmp(argv[0], OWNER_PROCESS_NAME) == 0) {
        return owner_process_main();
    }
    if (argc == 1 && strcmp(argv[0], MCP_KEEPER_NAME) == 0) {
        return mcp_keeper_main();
    }
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        puts("cubby " CUBBY_VERSION);
        return EXIT_DONE;
    }
    size_t count = (size_t)(__stop_cubby_commands - __start_cubby_commands);
    int status = command_dispatch("cubby", __start_cubby_commands, count, argc, argv);
    if (fflush(stdout) != 0 && status == EXIT_DONE) {
        cubby_error error;
        cubby_fail_errno(&error, "cannot write the output");
        return command_fail(&error);
    }
    return status;
}
