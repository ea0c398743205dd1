/* A byte-at-a-time matcher, so that a tag may be split anywhere. */
#include "tools/model/think.h"

#include <ctype.h>

static const char *next_tag(const think_filter *filter) {
    return filter->inside ? "</think>" : "<think>";
}

void think_filter_end(think_filter *filter, cubby_buffer *out) {
    if (!filter->inside) {
        cubby_buffer_append(out, next_tag(filter), filter->matched);
    }
    filter->matched = 0;
}

void think_filter_feed(think_filter *filter, cubby_text text, cubby_buffer *out) {
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (filter->just_closed && isspace((unsigned char)byte)) {
            continue;
        }
        filter->just_closed = false;
        const char *tag = next_tag(filter);
        if (byte != tag[filter->matched]) {
            think_filter_end(filter, out);
        }
        if (byte != tag[filter->matched]) {
            cubby_buffer_append(out, &byte, filter->inside ? 0 : 1);
        } else if (tag[++filter->matched] == '\0') {
            *filter = (think_filter){.inside = !filter->inside, .just_closed = filter->inside};
        }
    }
}
