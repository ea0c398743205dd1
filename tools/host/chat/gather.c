/* No platform says that an album or a row of files has ended, so only time can. */
#include "tools/host/chat/gather.h"

#include "tools/host/attachment.h"
#include "tools/host/host.h"
#include "tools/host/store/inbox.h"
#include "tools/host/turn/words.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define NEXT_FILE_MS 2000 /* For a file that an app, and not a person, has yet to send. */
#define MAX_EXTRA_MS 50000

static size_t count_files(const cubby_value *message) {
    return cubby_count(cubby_get(message, "attachments"));
}

static bool has_text(const cubby_value *message) {
    return cubby_text_trim(cubby_get_text(message, "text")).size > 0;
}

/* A recording is its own question. */
static bool has_words(const cubby_value *message) {
    const cubby_value *file = cubby_at(cubby_get(message, "attachments"), 0);
    return has_text(message) || strcmp(file_type_of(attachment_name(file)), "Voice") == 0;
}

static int64_t came_ms(const cubby_value *message) {
    return cubby_get_int(message, "came_ms", 0);
}

static bool share(const cubby_value *one, const cubby_value *other, const char *key) {
    return cubby_get_string(one, key, NULL) &&
           cubby_value_equals(cubby_get(one, key), cubby_get(other, key));
}

/* A woken turn is none of its sender's messages, and does not come between them. */
static bool have_one_writer(const cubby_value *one, const cubby_value *other) {
    return share(one, other, "sender") && message_is_woken(one) == message_is_woken(other);
}

static int64_t sent_gap_ms(const cubby_value *earlier, const cubby_value *later) {
    return llabs(cubby_get_int(later, "sent_at_ms", 0) - cubby_get_int(earlier, "sent_at_ms", 0));
}

bool gather_follows(const cubby_value *earlier, const cubby_value *later, int64_t gather_ms) {
    return share(earlier, later, "album") || sent_gap_ms(earlier, later) < gather_ms;
}

/* Files that still wait take any later words, unless they wait only because they came late. */
static bool came_as_sent(const cubby_value *earlier, const cubby_value *later, int64_t gather_ms) {
    return sent_gap_ms(earlier, later) - (came_ms(later) - came_ms(earlier)) <
           gather_ms + MAX_EXTRA_MS;
}

typedef struct batch {
    const cubby_value *first, *last;
    size_t files;
    int64_t load;
    bool has_words;
    int64_t album_ms; /* Until when more of an album may come. */
    bool is_closed;   /* Its sender has gone on to something else. */
} batch;

static bool joins(const batch *self, const cubby_value *next, int64_t gather_ms) {
    return !cubby_get_bool(self->last, "is_command", false) &&
           !cubby_get_bool(next, "is_command", false) &&
           count_files(self->last) + count_files(next) > 0 &&
           self->files + count_files(next) <= HOST_MAX_ATTACHMENTS &&
           (gather_follows(self->last, next, gather_ms) ||
            (!self->has_words && came_as_sent(self->last, next, gather_ms)));
}

/* Gives whether the message is of the batch. */
static bool batch_add(batch *self, const cubby_value *next, int64_t gather_ms) {
    if (self->first && !have_one_writer(self->first, next)) {
        return false;
    }
    self->is_closed |= self->first && !joins(self, next, gather_ms);
    if (!self->is_closed) {
        self->first = self->first ?: next;
        self->last = next;
        self->files += count_files(next);
        self->load = MAX(self->load, cubby_get_int(next, "load", 0));
        self->has_words |= has_words(next);
        self->album_ms =
            cubby_get_string(next, "album", NULL) ? came_ms(next) + NEXT_FILE_MS : self->album_ms;
    }
    return !self->is_closed;
}

static int64_t batch_due(const cubby_value *queue, size_t first, int64_t gather_ms,
                         gather_gate gate) {
    batch self = {0};
    for (size_t i = first; i < cubby_count(queue) && !self.is_closed; i++) {
        batch_add(&self, cubby_at(queue, i), gather_ms);
    }
    int64_t earliest = gate.due ? gate.due(gate.user, self.first, self.load) : 0;
    if (self.is_closed || cubby_get_bool(self.first, "is_command", false)) {
        return earliest;
    }
    int64_t wait_ms = self.has_words ? MIN(gather_ms, NEXT_FILE_MS) : gather_ms;
    int64_t due = MAX(self.album_ms, count_files(self.last) ? came_ms(self.last) + wait_ms : 0);
    return MAX(earliest, MIN(due, came_ms(self.first) + gather_ms + MAX_EXTRA_MS));
}

static bool is_senders_first(const cubby_value *queue, size_t index) {
    size_t at = 0;
    while (at < index && !have_one_writer(cubby_at(queue, at), cubby_at(queue, index))) {
        at++;
    }
    return at == index;
}

int64_t gather_due(const cubby_value *queue, int64_t gather_ms, int64_t now_ms, gather_gate gate,
                   size_t *first) {
    int64_t next = CUBBY_NEVER;
    for (size_t i = 0; i < cubby_count(queue) && next > now_ms; i++) {
        int64_t due =
            is_senders_first(queue, i) ? batch_due(queue, i, gather_ms, gate) : CUBBY_NEVER;
        if (due < next) {
            next = due;
            *first = i;
        }
    }
    return next;
}

static void add_all(cubby_value *list, const cubby_value *more) {
    for (size_t i = 0; i < cubby_count(more); i++) {
        cubby_array_push_take(list, cubby_value_ref(cubby_at(more, i)));
    }
}

/* Its id is that of the last with text, which the answer replies to. */
static cubby_value *merge(const cubby_value *members, int64_t load) {
    static const char *const latest[] = {"album",   "reply_to",   "quoted",
                                         "came_ms", "sent_at_ms", "talk_seq"};
    cubby_value *merged = cubby_value_copy(cubby_at(members, 0));
    cubby_value *pieces = cubby_array(), *files = cubby_array();
    cubby_buffer text = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(members); i++) {
        const cubby_value *member = cubby_at(members, i);
        for (size_t k = 0; k < CUBBY_COUNT(latest); k++) {
            if (cubby_get(member, latest[k])) {
                cubby_object_set_take(merged, latest[k],
                                      cubby_value_ref(cubby_get(member, latest[k])));
            }
        }
        if (has_text(member)) {
            cubby_object_set_take(merged, "id", cubby_value_ref(cubby_get(member, "id")));
            cubby_buffer_append_string(&text, text.size ? "\n" : "");
            cubby_buffer_append_text(&text, cubby_get_text(member, "text"));
        }
        words_add_pieces(pieces, member);
        add_all(files, cubby_get(member, "attachments"));
    }
    cubby_object_set_take(merged, "text", cubby_string_take(&text));
    cubby_object_set_take(merged, "pieces", pieces);
    cubby_object_set_take(merged, "attachments", files);
    cubby_object_set_take(merged, "members", cubby_value_ref(members));
    cubby_object_set_take(merged, "load", cubby_int(load));
    return merged;
}

cubby_value *gather_take(cubby_value *queue, size_t first, int64_t gather_ms) {
    CUBBY_AUTO_VALUE cubby_value *members = cubby_array();
    batch self = {0};
    for (size_t i = first; i < cubby_count(queue) && !self.is_closed;) {
        if (batch_add(&self, cubby_at(queue, i), gather_ms)) {
            cubby_array_push_take(members, cubby_value_ref(cubby_at(queue, i)));
            cubby_array_remove(queue, i, 1);
        } else {
            i++;
        }
    }
    return cubby_count(members) == 1 ? cubby_value_ref(cubby_at(members, 0))
                                     : merge(members, self.load);
}

cubby_value *gather_members(const cubby_value *message) {
    const cubby_value *members = cubby_get(message, "members");
    return members ? cubby_value_copy(members) : CUBBY_ARRAY_OF(cubby_value_ref(message));
}
