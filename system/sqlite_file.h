/* Opens a SQLite file, on a disk with no free space too. Any thread; blocks. */
#ifndef SYSTEM_SQLITE_FILE_H
#define SYSTEM_SQLITE_FILE_H

#include <sqlite3.h>

/* Gives SQLite's status. The caller closes `opened` either way, and locks around its use. Where
 * there is no room for the index that connections share, this one has the file to itself. */
int sqlite_file_open(const char *path, int busy_timeout_ms, sqlite3 **opened);

#endif
