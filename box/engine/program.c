/* Carrying the init means that no installation can lose it, or pair it with another engine. */
#include "box/engine/program.h"

#include "sdk/core/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#ifndef MFD_EXEC
#define MFD_EXEC 0x10u
#endif

/* Apart from the other constants, since the kernel maps the neighbours of each page that is read.
 */
__asm__(".pushsection .cubby_init, \"a\"\n"
        "init_program_start:\n"
        ".incbin \"" INIT_PROGRAM_PATH "\"\n"
        "init_program_end:\n"
        ".popsection\n");
extern const char init_program_start[] __attribute__((visibility("hidden")));
extern const char init_program_end[] __attribute__((visibility("hidden")));

int init_program_open(int *fd, cubby_error *error) {
    unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
    CUBBY_AUTO_CLOSE int file = memfd_create("cubby-init", flags | MFD_EXEC);
    if (file < 0 && errno == EINVAL) {
        file = memfd_create("cubby-init", flags); /* Before Linux 6.3. */
    }
    if (file < 0) {
        return cubby_fail(error, CUBBY_UNAVAILABLE,
                          "cannot hold the box's init in memory: %s; is vm.memfd_noexec below 2?",
                          strerror(errno));
    }
    cubby_text bytes = {init_program_start,
                        (uintptr_t)init_program_end - (uintptr_t)init_program_start};
    CUBBY_TRY(fd_write_all(file, bytes, cubby_wait_forever(), "the box's init", error));
    if (fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0) {
        return cubby_fail_errno(error, "cannot seal the box's init");
    }
    *fd = cubby_fd_move(&file);
    return 0;
}

int bubblewrap_find(cubby_buffer *path, cubby_error *error) {
    const char *search = getenv("PATH");
    CUBBY_AUTO_FREE char *folders = strdup(search ? search : "/usr/local/bin:/usr/bin:/bin");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        cubby_buffer_clear(path);
        if (folder[0] == '/' && cubby_buffer_printf(path, "%s/bwrap", folder) == 0 &&
            access(path->data, X_OK) == 0) {
            return 0;
        }
    }
    return cubby_fail(error, CUBBY_UNAVAILABLE,
                      "boxes need bubblewrap, and there is no bwrap on PATH; install it with: "
                      "sudo apt-get install bubblewrap");
}
