/* The seccomp filter. It closes the parts of the kernel that namespaces do not divide, or that
 * have a record of letting processes out. */
#include "box/engine/filter.h"

#include "box/init/wire.h"
#include "sdk/core/file.h"

#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define MAX_SEGMENT_BYTES 16384
#define MAX_SEMAPHORES_IN_SET 32

static const int forbidden[] = {
    SCMP_SYS(setns),           SCMP_SYS(mount),
    SCMP_SYS(umount2),         SCMP_SYS(pivot_root),
    SCMP_SYS(open_tree),       SCMP_SYS(move_mount),
    SCMP_SYS(fsopen),          SCMP_SYS(fsconfig),
    SCMP_SYS(fsmount),         SCMP_SYS(fspick),
    SCMP_SYS(mount_setattr),   SCMP_SYS(open_by_handle_at),
    SCMP_SYS(keyctl),          SCMP_SYS(add_key),
    SCMP_SYS(request_key),     SCMP_SYS(bpf),
    SCMP_SYS(perf_event_open), SCMP_SYS(userfaultfd),
    SCMP_SYS(syslog),          SCMP_SYS(quotactl),
    SCMP_SYS(kexec_load),      SCMP_SYS(kexec_file_load),
    SCMP_SYS(init_module),     SCMP_SYS(finit_module),
};

/* Refused as missing, which makes libraries do the same job another way. */
static const struct {
    int call, number;
} missing[] = {
    {SCMP_SYS(clone3), ENOSYS}, /* Its flags are out of a filter's sight. */
    {SCMP_SYS(io_uring_setup), ENOSYS},
    {SCMP_SYS(fallocate), EOPNOTSUPP}, /* It can fill a disk faster than any watchdog. */
};

static int deny_if(scmp_filter_ctx filter, int number, int call, struct scmp_arg_cmp test) {
    return seccomp_rule_add_array(filter, SCMP_ACT_ERRNO((unsigned)number), call, 1, &test);
}

static int rules_add(scmp_filter_ctx filter) {
    int failure = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    for (size_t i = 0; i < CUBBY_COUNT(forbidden); i++) {
        failure |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), forbidden[i], 0);
    }
    for (size_t i = 0; i < CUBBY_COUNT(missing); i++) {
        failure |= seccomp_rule_add(filter, SCMP_ACT_ERRNO((unsigned)missing[i].number),
                                    missing[i].call, 0);
    }
    struct scmp_arg_cmp new_user = {0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER};
    failure |= deny_if(filter, EPERM, SCMP_SYS(clone), new_user);
    failure |= deny_if(filter, EPERM, SCMP_SYS(unshare), new_user);
    failure |= deny_if(filter, EPERM, SCMP_SYS(ioctl),
                       (struct scmp_arg_cmp){1, SCMP_CMP_MASKED_EQ, UINT32_MAX, TIOCSTI});

    /* Only Unix, IP and netlink sockets: vsock, for one, leads out of every network namespace. */
    failure |= deny_if(filter, EAFNOSUPPORT, SCMP_SYS(socket),
                       (struct scmp_arg_cmp){0, SCMP_CMP_GT, AF_NETLINK});
    for (scmp_datum_t family = AF_INET + 1; family < AF_NETLINK; family++) {
        if (family != AF_INET6) {
            failure |= deny_if(filter, EAFNOSUPPORT, SCMP_SYS(socket),
                               (struct scmp_arg_cmp){0, SCMP_CMP_EQ, family});
        }
    }
    return failure;
}

static int chown_feign(scmp_filter_ctx filter) {
    static const int calls[] = {SCMP_SYS(chown), SCMP_SYS(lchown), SCMP_SYS(fchown),
                                SCMP_SYS(fchownat)};
    int failure = 0;
    for (size_t i = 0; i < CUBBY_COUNT(calls); i++) {
        failure |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), calls[i], 0);
    }
    return failure;
}

/* System V objects hold memory that belongs to no process, where the watchdog cannot see it. Small
 * ones, which PostgreSQL needs, are bounded by the kernel's limits on their number. */
static int soft_memory_rules_add(scmp_filter_ctx filter) {
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(msgget), 0) |
           deny_if(filter, ENOMEM, SCMP_SYS(shmget),
                   (struct scmp_arg_cmp){1, SCMP_CMP_GT, MAX_SEGMENT_BYTES}) |
           deny_if(filter, ENOMEM, SCMP_SYS(semget),
                   (struct scmp_arg_cmp){1, SCMP_CMP_GT, MAX_SEMAPHORES_IN_SET});
}

int filter_compile(bool soft_memory, bool feigns_chown, cubby_buffer *program, cubby_error *error) {
    CUBBY_AUTO_CLOSE int file = -1;
    CUBBY_TRY(wire_file_of(cubby_text_of(""), &file, error));
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    bool compiled =
        filter && rules_add(filter) == 0 && (!soft_memory || soft_memory_rules_add(filter) == 0) &&
        (!feigns_chown || chown_feign(filter) == 0) && seccomp_export_bpf(filter, file) == 0;
    seccomp_release(filter);
    if (!compiled) {
        return cubby_fail(error, CUBBY_UNAVAILABLE, "libseccomp cannot compile the boxes' filter");
    }
    lseek(file, 0, SEEK_SET);
    return fd_read_all(file, program, cubby_wait_forever(), "the seccomp filter", error);
}
