/* What happened to a box while nobody was looking, kept until its user can be told. */
#include "box/engine/internal.h"

#include <stdio.h>
#include <string.h>

/* Sets `joined`, which may be either part, and cuts it between characters. */
static void join(char *joined, size_t size, const char *first, const char *second) {
    char whole[2 * NOTICE_SIZE];
    snprintf(whole, sizeof whole, "%s%s%s", first, *first && *second ? "; " : "", second);
    cubby_text kept = cubby_text_head_bytes(cubby_text_of(whole), size - 1);
    snprintf(joined, size, "%.*s", (int)kept.size, kept.data);
}

void box_news_add_locked(box *box, const char *text) {
    if (!strstr(box->news, text)) {
        join(box->news, sizeof box->news, box->news, text);
    }
}

void box_news_give_locked(box *box, char notice[NOTICE_SIZE]) {
    if (box->news[0]) {
        join(notice, NOTICE_SIZE, box->news, notice);
        box->news[0] = '\0';
    }
}

cubby_value *box_news_take(box *box) {
    char news[NOTICE_SIZE] = "";
    CUBBY_LOCK(&box->engine->lock);
    box_news_give_locked(box, news);
    return news[0] ? cubby_string(news) : NULL;
}
