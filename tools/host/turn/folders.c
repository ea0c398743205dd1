/* The list goes to the box when the run acquires it. */
#include "tools/host/turn/folders.h"

#include "tools/host/internal.h"

void host_turn_add_folder(host_turn *turn, const char *source, const char *path) {
    cubby_array_push_take(turn->folders, CUBBY_OBJECT_OF({"source", cubby_string(source)},
                                                         {"path", cubby_string(path)}));
}

const cubby_value *host_turn_folders(const host_turn *turn) {
    return turn->folders;
}
