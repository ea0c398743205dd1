/* A seccomp filter that notifies. A command may change a path after the keeper has read it, so no
 * bound rests on one: every call that goes through is counted. */
#include "box/init/write_guard.h"

#include <cubby/cleanup.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define WRITING_FLAGS (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ON(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), RETURN(action)
#define ASK(call) ON(call, SECCOMP_RET_USER_NOTIF)
#define ASK_IF_WRITING(call, flags)                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 4), LOAD(args[flags]),                            \
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, WRITING_FLAGS, 0, 1), RETURN(SECCOMP_RET_USER_NOTIF), \
        RETURN(SECCOMP_RET_ALLOW)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "flags are an argument's first word");

/* The box's own filter has refused the calls of every other architecture. */
static const struct sock_filter rules[] = {
    LOAD(nr),
    ASK_IF_WRITING(SYS_openat, 2),
    ON(SYS_openat2, SECCOMP_RET_ERRNO | ENOSYS),
    ASK(SYS_mkdirat),
    ASK(SYS_mknodat),
    ASK(SYS_linkat),
    ASK(SYS_symlinkat),
    ASK(SYS_bind),
#ifdef SYS_open
    ASK_IF_WRITING(SYS_open, 1),
    ASK(SYS_creat),
    ASK(SYS_mkdir),
    ASK(SYS_mknod),
    ASK(SYS_link),
    ASK(SYS_symlink),
#endif
    RETURN(SECCOMP_RET_ALLOW),
};

typedef union one_descriptor {
    char bytes[CMSG_SPACE(sizeof(int))];
    struct cmsghdr head;
} one_descriptor;

bool write_guard_install(int socket) {
    /* A shell must live to run the `rm` that follows a refused write. */
    signal(SIGXFSZ, SIG_IGN);
    struct sock_fprog program = {CUBBY_COUNT(rules), (struct sock_filter *)rules};
    int fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                          &program);
    if (fd < 0) {
        return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0;
    }
    one_descriptor control = {.head = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.head), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return sendmsg(socket, &message, 0) == 1 && close(fd) == 0;
}

int write_guard_receive(int socket) {
    one_descriptor control = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    int fd = -1;
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) == 1 && message.msg_controllen > 0) {
        memcpy(&fd, CMSG_DATA(&control.head), sizeof fd);
    }
    return fd;
}

typedef struct opening {
    int folder_fd, flags; /* The flags are 0 for a call that opens nothing. */
    char path[PATH_MAX];  /* Empty if it cannot be read. */
} opening;

static void opening_read(const struct seccomp_notif *call, opening *found) {
    const __u64 *arguments = call->data.args;
    *found = (opening){AT_FDCWD};
    if (call->data.nr == SYS_openat) {
        found->folder_fd = (int)*arguments++;
        found->flags = (int)arguments[1];
    }
#ifdef SYS_open
    if (call->data.nr == SYS_open || call->data.nr == SYS_creat) {
        found->flags = call->data.nr == SYS_open ? (int)arguments[1] : O_WRONLY | O_TRUNC;
    }
#endif
    char name[32];
    snprintf(name, sizeof name, "/proc/%u/mem", call->pid);
    CUBBY_AUTO_CLOSE int memory = found->flags ? open(name, O_RDONLY | O_CLOEXEC) : -1;
    if (pread(memory, found->path, sizeof found->path - 1, (off_t)arguments[0]) < 0) {
        found->path[0] = '\0';
    }
}

/* Whether the file is too large to be written again, somewhat longer. A program that had emptied
 * it, or had begun to change it in place, could not finish. */
static bool spoils_a_file(const write_guard *guard, unsigned pid, const opening *opening) {
    if (!opening->path[0]) {
        return opening->flags & O_TRUNC;
    }
    char name[48];
    if (opening->folder_fd == AT_FDCWD) {
        snprintf(name, sizeof name, "/proc/%u/cwd", pid);
    } else {
        snprintf(name, sizeof name, "/proc/%u/fd/%d", pid, opening->folder_fd);
    }
    CUBBY_AUTO_CLOSE int folder = open(name, O_PATH | O_CLOEXEC);
    struct stat file;
    return fstatat(folder, opening->path, &file, 0) == 0 && S_ISREG(file.st_mode) &&
           file.st_size > guard->max_file_bytes / 2;
}

/* A command's own pipe or terminal, opened anew; or -1. */
static int stream_reopen(unsigned pid, int number) {
    char name[48];
    snprintf(name, sizeof name, "/proc/%u/fd/%d", pid, number);
    CUBBY_AUTO_CLOSE int found = open(name, O_PATH | O_CLOEXEC);
    struct stat stream;
    if (fstat(found, &stream) < 0 || !(S_ISFIFO(stream.st_mode) || S_ISCHR(stream.st_mode))) {
        return -1;
    }
    snprintf(name, sizeof name, "/proc/self/fd/%d", found);
    int fd = open(name, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    fcntl(fd, F_SETFL, 0);
    return fd;
}

/* These take no disk and must work with no calls left, so the keeper opens them for the command. */
static int device_open(const char *path, unsigned pid, int terminal) {
    if (strcmp(path, "/dev/null") == 0) {
        return open(path, O_RDWR | O_CLOEXEC);
    }
    if (strcmp(path, "/dev/tty") == 0) {
        return ioctl(terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    }
    if (strcmp(path, "/dev/stdout") == 0) {
        return stream_reopen(pid, STDOUT_FILENO);
    }
    return strcmp(path, "/dev/stderr") == 0 ? stream_reopen(pid, STDERR_FILENO) : -1;
}

void write_guard_answer(write_guard *guard, int terminal) {
    struct seccomp_notif call = {0};
    if (ioctl(guard->fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) {
        return;
    }
    opening opening;
    opening_read(&call, &opening);
    CUBBY_AUTO_CLOSE int device = device_open(opening.path, call.pid, terminal);
    struct seccomp_notif_addfd gift = {.id = call.id,
                                       .flags = SECCOMP_ADDFD_FLAG_SEND,
                                       .srcfd = (__u32)device,
                                       .newfd_flags = (__u32)opening.flags & O_CLOEXEC};
    if (device >= 0 && ioctl(guard->fd, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) >= 0) {
        return;
    }
    struct seccomp_notif_resp answer = {.id = call.id, .error = -EDQUOT};
    if (guard->calls_left > 0 && !spoils_a_file(guard, call.pid, &opening)) {
        guard->calls_left--;
        answer = (struct seccomp_notif_resp){call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    }
    ioctl(guard->fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}
