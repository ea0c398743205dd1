/* A model's Markdown as the messages of a chat platform. Pure functions, for any thread. */
#ifndef TOOLS_MARKUP_MARKUP_H
#define TOOLS_MARKUP_MARKUP_H

#include <cubby/value.h>

/* What a platform is given for an answer's Markdown. Other text has no markup, but for spans
 * that keep a name from being a mention. */
typedef enum markup_style {
    MARKUP_AS_WRITTEN, /* `text` is the Markdown itself. */
    MARKUP_PLAIN,      /* `text` is plain, and reads well without marks. So it is in those below. */
    MARKUP_HTML,       /* `markup` is a string of HTML, with no tag or link that is not safe. */

    /* `markup` is [{kind, offset, length, url, language}], in UTF-16 units of `text`. The kinds are
     * "bold", "italic", "strike", "code", "code_block", "link" and "quote". */
    MARKUP_SPANS,
} markup_style;

/* Of one message. 0 is no limit. */
typedef struct markup_limits {
    markup_style style;
    size_t max_text;   /* In UTF-16 units. */
    bool counts_bytes; /* It is in bytes instead: of the text and the HTML, as strings of JSON. */
    size_t max_spans;
    bool is_literal; /* The text is not Markdown. */
} markup_limits;

/* Gives the first `max_pieces` messages, as [{text, markup}]. None is blank, and one whose text
 * says it all has no `markup`. Takes any bytes. What cannot be read as Markdown without losing a
 * word is given as it was written. */
cubby_value *markup_split(cubby_text markdown, markup_limits limits, size_t max_pieces);

/* The first message, with `ending` after it, or NULL if it is blank. `ending` is a few characters
 * that need no escape. */
cubby_value *markup_preview(cubby_text markdown, markup_limits limits, const char *ending);

/* Takes one message off the front of UTF-8 text that has no markup. Empty if the rest is blank. */
cubby_text markup_take_plain(cubby_text *text, markup_limits limits);

/* A text's size, as `max_text` counts it. */
size_t markup_measure(cubby_text text, markup_limits limits);

/* What to send in place of a message whose markup is refused. It may be longer. */
cubby_value *markup_flatten(cubby_text text, const cubby_value *markup);

#endif
