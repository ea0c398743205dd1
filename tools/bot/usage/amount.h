/* Large numbers, as people write and read them. Pure. */
#ifndef TOOLS_BOT_USAGE_AMOUNT_H
#define TOOLS_BOT_USAGE_AMOUNT_H

#include <cubby/text.h>
#include <stdint.h>

#define MAX_AMOUNT ((int64_t)1000000000000000)

/* Reads 500000, 500,000, 500 000, 500k, 1.5M, 2 million or 50万. Gives NULL, or what is wrong, as
 * words that follow "takes". */
const char *amount_parse(cubby_text typed, int64_t *amount);

typedef struct amount_text {
    char text[32];
} amount_text;

/* Such as 1,500,000. */
amount_text amount_show(int64_t amount);

#endif
