/* Copies between this machine and a box, through a client. A file travels as it is and a folder as
 * a zip, which rests on the receiver's disk until it has been checked. Each file shows whole or not
 * at all. Any thread; calls block. */
#ifndef BOX_API_COPY_H
#define BOX_API_COPY_H

#include "box/api/client.h"
#include "box/files/copy/zip.h"

#define COPY_STANDARD_STREAM "-"

/* If the destination is a folder, or ends with a slash, the copy goes inside it. */
typedef struct copy_job {
    client *client;
    const char *box_id;
    const char *box_path;
    const char *local_path;

    bool zip;             /* The local path is a zip, to be unpacked in `box_path` or made of it. */
    const char *encoding; /* Of that zip's names, where they are not UTF-8. May be NULL. */

    copy_progress progress; /* A total of 0 is not known. */
    cubby_wait wait;
} copy_job;

/* Both give {files, bytes} and, for a folder, the rest of copy_pack()'s summary. */
int client_copy_to(const copy_job *job, cubby_value **summary, cubby_error *error);
int client_copy_from(const copy_job *job, cubby_value **summary, cubby_error *error);

#endif
