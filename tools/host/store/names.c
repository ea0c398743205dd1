/* TEAM-SLOT log */
#include "tools/host/store/names.h"

void names_note(database *database, const host_message *message) {
    (void)database, (void)message;
}
