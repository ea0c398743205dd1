/* Codes that people read and type: consonants in groups of four, as in BCDF-GHJK. Any thread. */
#ifndef TOOLS_BOT_ACCESS_CODE_H
#define TOOLS_BOT_ACCESS_CODE_H

#include <cubby/text.h>

#define CODE_LIFE_MS ((int64_t)3600 * 1000)
#define STRANGER_CODE_LETTERS 8 /* It only names somebody, and is no secret. */
#define ADMIN_CODE_LETTERS 16   /* 67 bits, which nobody guesses in an hour. */

typedef struct pairing_code {
    char text[ADMIN_CODE_LETTERS / 4 * 5]; /* Empty if there is none. */
} pairing_code;

pairing_code code_new(size_t letters);

/* The code that the whole text is, in any letter case, and with any dashes and spaces. */
pairing_code code_read(cubby_text text, size_t letters);

/* That, or else the first word of the text that is a code. */
pairing_code code_find(cubby_text text, size_t letters);

#endif
