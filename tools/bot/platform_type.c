/* Telling an id from a name that was typed in its place. */
#include "tools/bot/platform_type.h"

#include <fnmatch.h>
#include <string.h>

#define MAX_ID_BYTES 255 /* As Matrix has it. */

bool platform_id_fits(const char *pattern, const char *id) {
    return strlen(id) <= MAX_ID_BYTES && fnmatch(pattern, id, FNM_EXTMATCH) == 0;
}
