/* The step between the engine and bubblewrap, outside the box: a program of its own, since the
 * engine has threads. Its standard input is the box's control socket, which carries a LAUNCH:
 *
 *   argv             bubblewrap's path and arguments
 *   join             descriptors of cgroup v1 `tasks` files to enter
 *   cgroup           the descriptor of a cgroup v2 folder to enter
 *   resident_bytes   the soft RLIMIT_RSS
 *   uid, gid         from a root engine: whom to become
 *   stage            descriptors that this user must be able to bind, though their paths are closed
 *   fixed_mounts     true: what the machine mounts later does not reach the box
 *
 * The message's descriptors are numbered from LAUNCH_FIRST_FD, in order. */
#ifndef BOX_INIT_LAUNCH_H
#define BOX_INIT_LAUNCH_H

#define LAUNCH_ARGUMENT "launch"
#define LAUNCH_FIRST_FD 3

/* Becomes bubblewrap, or says why not on stderr and returns an exit status. */
int launch_main(void);

#endif
