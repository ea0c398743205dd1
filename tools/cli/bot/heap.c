/* By default glibc lets each thread keep freed blocks of up to 1 KiB for itself, has up to eight
 * heaps for each core, and gives back only the top of each. With 200 chats at once, that is more
 * than all that is in use. */
#include "tools/cli/bot/heap.h"

#include "system/thread.h"

#include <cubby/value.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>

/* Nearly all blocks are values, which are this small, and so still take no lock. */
#define TUNABLES "glibc.malloc.tcache_max=128:glibc.malloc.arena_max=1"

#define LOOK_INTERVAL_MS 10000
#define KEPT_BYTES (1 << 20) /* More than a turn frees, so the next one finds its pages there. */

/* The operator's own settings come last, and so win. A privileged program's are all dropped. */
void heap_tune(int argc, char **argv) {
    const char *given = getenv("GLIBC_TUNABLES") ?: "";
    if (strstr(given, TUNABLES) || getauxval(AT_SECURE)) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *all =
        cubby_string_printf(TUNABLES "%s%s", *given ? ":" : "", given);
    CUBBY_AUTO_FREE char **arguments = calloc((size_t)argc + 2, sizeof *arguments);
    if (arguments && !cubby_value_failed(all) &&
        setenv("GLIBC_TUNABLES", cubby_as_text(all).data, 1) == 0) {
        arguments[0] = program_invocation_name;
        memcpy(arguments + 1, argv, (size_t)argc * sizeof *argv);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        execv((const char *)getauxval(AT_EXECFN), arguments);
    }
}

/* Resident bytes that are neither a file's nor a block in use. Only its growth means anything. */
static int64_t spare_bytes(void) {
    char figures[128] = "", *at = figures;
    CUBBY_AUTO_CLOSE int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    (void)!read(fd, figures, sizeof figures - 1);
    (void)strtoll(at, &at, 10);
    int64_t resident = strtoll(at, &at, 10);
    int64_t of_files = strtoll(at, &at, 10);
    struct mallinfo2 heap = mallinfo2();
    return (resident - of_files) * getpagesize() - (int64_t)(heap.uordblks + heap.hblkhd);
}

static void *keep_trimming(void *closing) {
    int64_t least = spare_bytes();
    while (cubby_wait_sleep((cubby_wait){CUBBY_NEVER, closing}, LOOK_INTERVAL_MS, "", NULL) == 0) {
        int64_t spare = spare_bytes();
        least = MIN(least, spare);
        if (spare > least + KEPT_BYTES) {
            malloc_trim(0);
            least = spare_bytes();
        }
    }
    return NULL;
}

int heap_trimmer_open(heap_trimmer *self, cubby_error *error) {
    self->closing = cubby_cancel_new(NULL);
    if (self->closing && thread_start(&self->thread, "heap", keep_trimming, self->closing)) {
        return 0;
    }
    int code = cubby_fail_errno(error, "cannot start a thread");
    cubby_cancel_free(CUBBY_MOVE(self->closing));
    return code;
}

void heap_trimmer_close(heap_trimmer *self) {
    if (self->closing) {
        cubby_cancel_set(self->closing);
        pthread_join(self->thread, NULL);
        cubby_cancel_free(CUBBY_MOVE(self->closing));
    }
}
