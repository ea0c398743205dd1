/* A depth-first walk that needs neither recursion nor a descriptor for each level. */
#ifndef BOX_TREE_WALK_H
#define BOX_TREE_WALK_H

#include "box/tree/tree.h"

#include <cubby/buffer.h>
#include <sys/stat.h>

/* Whose rights this thread has over files. Only root can change them; for others these do nothing.
 *   AUTO_IDENTITY identity before = identity_assume(uid, gid); */
typedef struct identity {
    uid_t uid;
    gid_t gid;
} identity;
identity identity_assume(uid_t uid, gid_t gid);
#define AUTO_IDENTITY __attribute__((unused)) CUBBY_CLEANUP(identity_restore)
void identity_restore(const identity *before);

/* The name under /proc for a descriptor: the only way to change or read an O_PATH one. */
typedef struct descriptor_path {
    char text[32];
} descriptor_path;
descriptor_path descriptor_path_of(int fd);

/* Whether `name` is one path part, other than "." and "..". */
bool walk_name_is_plain(const char *name);

/* A chain of folders, each inside the last. The deepest is open. */
typedef struct descent_level {
    int fd; /* O_PATH. Far down, -1 while a deeper level is open. */
    struct stat status;
    size_t mark; /* The user's. */
} descent_level;

typedef struct descent {
    descent_level *levels;
    size_t depth;
    size_t capacity;
} descent;

#define AUTO_DESCENT CUBBY_CLEANUP(descent_clear)
void descent_clear(descent *descent);
descent_level *descent_top(const descent *descent);

/* Adds the folder `name` in `parent_fd`, or `parent_fd` itself for NULL. Refuses a link. */
int descent_push(descent *descent, int parent_fd, const char *name, cubby_error *error);

/* Goes back up, and gives the level that was left, still open. */
int descent_pop(descent *descent, descent_level *left, cubby_error *error);

typedef struct walk_entry {
    int folder_fd; /* What holds it, whose owner's rights the thread has. -1 on entering. */
    const char *name;
    const struct stat *status;
    int own_fd; /* Only on entering: the folder itself, O_PATH. */
} walk_entry;

/* How an overlay's upper layer hides what is below: a name by a whiteout, a folder by this. */
#define WALK_OPAQUE_ATTRIBUTE "user.overlay.opaque"
bool walk_is_whiteout(const struct stat *status);
bool walk_entered_is_opaque(const walk_entry *entry);

/* Opens a file for reading, even one whose owner took away that right. Leaves `fd` at -1 if the
 * entry has vanished or is not a regular file. */
int walk_file_open(const walk_entry *entry, int *fd, struct stat *status, cubby_error *error);

typedef int walk_step(void *user, const walk_entry *entry, cubby_error *error);

typedef struct walk_visitor {
    mode_t needed;    /* Lent to each folder's owner while the walk is inside. */
    walk_step *other; /* For all that is not a folder. */
    walk_step *enter; /* These two may be NULL. */
    walk_step *leave;
} walk_visitor;

/* Visits all that is below the folder. What vanishes meanwhile is passed over. */
int walk_tree(int folder_fd, const walk_visitor *visitor, void *user, cubby_wait wait,
              cubby_error *error);

#endif
