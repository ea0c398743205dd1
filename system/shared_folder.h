/* Whether a folder of the machine is fit to be shown read-only in a box. Any thread; blocks. */
#ifndef SYSTEM_SHARED_FOLDER_H
#define SYSTEM_SHARED_FOLDER_H

#include <cubby/value.h>

/* In a box, each is right below one of these two. */
#define SHARED_FOLDER_ROOT "/shared"
#define SKILL_FOLDER_ROOT "/skills"

#define MAX_SHARED_FOLDERS 28
#define MAX_SKILL_FOLDERS 100

typedef struct shared_folder_terms {
    const char *state_dir;      /* It need not exist yet. */
    const cubby_value *secrets; /* Paths of files that no box may see. May be NULL. */
} shared_folder_terms;

/* Fails unless `source` is a folder that is apart from the state folder and holds none of the
 * secrets. Nor may it hold a socket or a named pipe, which a read-only mount leaves usable; only
 * the first 100,000 entries are looked at. `note` may be NULL. It gets a sentence if boxes cannot
 * read something in the folder, or can read it without being given it. */
int shared_folder_check(const char *source, const shared_folder_terms *terms, cubby_value **note,
                        cubby_error *error);

/* The same as a box starts, when only 10,000 entries are looked at. Gives what it has checked. */
int shared_folder_open(const char *source, const shared_folder_terms *terms, int *fd,
                       cubby_error *error);

#endif
