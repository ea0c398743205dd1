/* The file service: a child of the init that does file operations inside the box, so that they
 * see exactly what a command sees. box/files is its caller. */
#ifndef BOX_INIT_FILES_SERVICE_H
#define BOX_INIT_FILES_SERVICE_H

/* A stream socket: the first of process_spec.fds. */
#define FILE_SERVICE_FD 3

/* Serves requests until the socket closes, and returns the exit status. Relative paths start at
 * the working directory. */
int file_service_main(void);

#endif
