/* Holds the commands of a box that is short of disk to a small margin. RLIMIT_FSIZE bounds each
 * file, but alone it would let a command empty a file that it cannot write again, and make any
 * number of names. So the kernel asks the keeper about each call that opens a file for writing or
 * makes a name, and the keeper refuses those with EDQUOT before they change anything. */
#ifndef BOX_INIT_WRITE_GUARD_H
#define BOX_INIT_WRITE_GUARD_H

#include <stdbool.h>
#include <stdint.h>

typedef struct write_guard {
    int fd; /* Readable when a call waits; -1 for none. */
    int64_t calls_left;
    int64_t max_file_bytes;
} write_guard;

/* In the child, for it and its descendants: only system calls. Sends the guard's descriptor over
 * `socket`. Where the kernel gives none, as in some containers, all those calls fail. */
bool write_guard_install(int socket);

/* In the keeper. Blocks until the child has sent that descriptor, or has closed the socket. */
int write_guard_receive(int socket);

/* `terminal` is the master of the command's, or -1. */
void write_guard_answer(write_guard *guard, int terminal);

#endif
