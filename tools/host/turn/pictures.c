/* Bounds the memory that a network's pictures take.
 *
 * Our agent makes a small copy of each picture in the box, so the host streams that file like any
 * other. Any other run sees only what is inline. Such a picture is fetched once, into memory, and
 * imported from there. */
#include "tools/host/internal.h"

#include <cubby/log.h>
#include <sys/param.h>

#define MAX_HELD_BYTES ((size_t)16 << 20) /* By all turns together. */

static bool sees_in_box(const host_turn *turn, const cubby_value *config) {
    return cubby_text_equals(cubby_get_text(turn->link.manifest, "name"), "cubby-agent") &&
           cubby_get_bool(config, "box-enabled", false) &&
           cubby_count(cubby_get(config, "box-allowed-senders")) == 0;
}

/* Gives how much of it was left. */
static size_t reserve(host_turn *turn, size_t wanted) {
    CUBBY_LOCK(&turn->host->lock);
    size_t given = MIN(wanted, MAX_HELD_BYTES - turn->host->picture_bytes);
    turn->host->picture_bytes += given;
    turn->picture_bytes += given;
    return given;
}

static void give_back(host_turn *turn, size_t bytes) {
    CUBBY_LOCK(&turn->host->lock);
    turn->host->picture_bytes -= bytes;
    turn->picture_bytes -= bytes;
}

void pictures_release(host_turn *turn) {
    if (turn->picture_bytes > 0) {
        give_back(turn, turn->picture_bytes);
    }
}

/* One that fails is left as it was, and its import says why. */
static cubby_value *fetched(host_turn *turn, const cubby_value *picture, size_t *left,
                            cubby_wait wait) {
    int64_t claimed = attachment_size(picture);
    size_t room = reserve(turn, claimed > 0 ? MIN((size_t)claimed, *left) : *left);
    CUBBY_AUTO_VALUE cubby_value *bytes = NULL;
    cubby_error error;
    int code = attachment_read_whole(&(attachment_reader){picture, turn->source, wait}, room,
                                     &bytes, &error);
    give_back(turn, room - cubby_as_text(bytes).size);
    *left -= cubby_as_text(bytes).size;
    if (code < 0) {
        cubby_log(CUBBY_LOG_WARNING, "the model is not shown a picture of %s: %s",
                  turn->chat->launcher, error.message);
        return cubby_value_ref(picture);
    }
    return CUBBY_OBJECT_OF({"name", cubby_string(attachment_name(picture))},
                           {"data", CUBBY_MOVE(bytes)});
}

cubby_value *pictures_fetch(host_turn *turn, const cubby_value *config,
                            const cubby_value *attachments, cubby_wait wait) {
    cubby_value *held = cubby_array();
    size_t left = ATTACHMENT_INLINE_BYTES;
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        const cubby_value *file = cubby_at(attachments, i);
        bool wanted = attachment_is_remote_picture(file) && !sees_in_box(turn, config);
        cubby_array_push_take(held,
                              wanted ? fetched(turn, file, &left, wait) : cubby_value_ref(file));
    }
    return held;
}
