/* Names that look the same and differ in their bytes. People and models type é as one character
 * (NFC), and a Mac stores it as two (NFD). */
#ifndef PLUGIN_BOX_SPELLING_H
#define PLUGIN_BOX_SPELLING_H

#include "plugin/box/box.h"

/* The path of the file that `path` means in the box, which must be prepared. Each part that is not
 * there as typed is tried in both forms. This blocks for one command, and only if the forms differ.
 * Without `exec`, or on any failure, it gives `path`. The caller frees it. */
cubby_value *spelling_find(struct box *box, const cubby_value *path);

#endif
