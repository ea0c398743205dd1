/* What programs boxes have, and the commands that install the rest. */
#ifndef TOOLS_ADMIN_DOCTOR_SOFTWARE_H
#define TOOLS_ADMIN_DOCTOR_SOFTWARE_H

#include "box/engine/engine.h"

/* Tries each in a running box, and adds the findings. Blocks. */
void software_examine(box *box, cubby_value *findings);

#endif
