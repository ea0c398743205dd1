/* A host passes a message's images on as they came. Those that are in the box are prepared there.
 * Any other goes as it is if its first bytes and its size are right. */
#include "plugin/context/fence.h"
#include "plugin/context/message.h"
#include "plugin/sight/reader.h"
#include "plugin/sight/sight.h"
#include "plugin/sight/vision.h"

#include <cubby/encoding.h>
#include <string.h>

#define PAGE_CHARS 2000

static cubby_value *image_part(cubby_text bytes) {
    CUBBY_AUTO_BUFFER cubby_buffer url = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&url, "data:%s;base64,", reader_image_type(bytes));
    cubby_base64_encode(&url, bytes);
    return CUBBY_OBJECT_OF({"type", cubby_string("image_base64")},
                           {"image_base64", cubby_string_take(&url)});
}

/* Gives the other parts. The images go into `had` by their digest, or by their URL. */
static cubby_value *take_images(const cubby_value *contents, cubby_value *had, cubby_value *links) {
    cubby_value *others = cubby_array();
    for (size_t i = 0; i < cubby_count(contents); i++) {
        const cubby_value *part = cubby_at(contents, i);
        cubby_text url = cubby_as_text(cubby_get_path(part, "image_url.url"));
        if (part_is(part, "image_url") && !cubby_text_starts_with(url, "data:")) {
            cubby_object_set_text_take(links, url, cubby_value_ref(part));
        } else if (part_is_image(part)) {
            const char *text = cubby_get_string(part, "image_base64", url.data);
            CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
            cubby_base64_decode(
                &bytes, cubby_text_of(strchr(text, ',') ? strchr(text, ',') + 1 : text), NULL);
            char digest[CUBBY_SHA256_HEX_SIZE];
            cubby_sha256_hex(digest, cubby_buffer_text(&bytes));
            cubby_object_set_take(had, digest, cubby_bytes_take(&bytes));
        } else {
            cubby_array_push_take(others, cubby_value_ref(part));
        }
    }
    return others;
}

static cubby_value *images_in_box(const cubby_value *attachments) {
    cubby_value *found = cubby_array();
    for (size_t i = 0; i < cubby_count(attachments); i++) {
        if (part_is(cubby_at(attachments, i), "image") &&
            cubby_get_string(cubby_at(attachments, i), "path", NULL)) {
            cubby_array_push_take(found, cubby_value_ref(cubby_at(attachments, i)));
        }
    }
    return found;
}

static cubby_value *prepare(struct box *box, const cubby_value *files, const cubby_value *had) {
    CUBBY_AUTO_VALUE cubby_value *pages = cubby_array();
    for (size_t i = 0; i < cubby_count(files); i++) {
        CUBBY_AUTO_VALUE cubby_value *asked =
            CUBBY_OBJECT_OF({"path", cubby_value_ref(cubby_get(cubby_at(files, i), "path"))});
        cubby_array_push_take(pages, reader_page(asked, PAGE_CHARS, true));
    }
    cubby_value *answers = NULL;
    cubby_error error = {0};
    if (cubby_count(pages) > 0 &&
        reader_ask(&(struct sandbox){box}, pages, had, &answers, &error) < 0) {
        box_log(box, "could not prepare its images:", error.message);
    }
    return answers;
}

/* Gives false if `answer` is not all of an image. */
static bool add_prepared(cubby_value *parts, const cubby_value *answer) {
    const cubby_value *images = cubby_get(answer, "images");
    for (size_t i = 0; i < cubby_count(images); i++) {
        cubby_array_push_take(parts, image_part(cubby_as_text(cubby_at(images, i))));
    }
    return cubby_count(images) > 0 && !cubby_get_path(answer, "result.next_offset");
}

/* Adds the images that were not prepared in the box. Gives false if any cannot go. */
static bool add_others(cubby_value *parts, const cubby_value *had, const cubby_value *links) {
    bool all = true;
    for (size_t i = 0; i < cubby_count(had); i++) {
        cubby_text bytes = cubby_as_text(cubby_at(had, i));
        if (reader_image_type(bytes)) {
            cubby_array_push_take(parts, image_part(bytes));
        } else {
            all = false;
        }
    }
    list_extend(parts, links);
    return all;
}

static bool add_images(struct box *box, cubby_value *parts, const cubby_value *files,
                       cubby_value *had, cubby_value *links) {
    CUBBY_AUTO_VALUE cubby_value *answers = prepare(box, files, had);
    bool all = true;
    for (size_t i = 0; i < cubby_count(answers); i++) {
        all &= add_prepared(parts, cubby_at(answers, i));
        cubby_object_remove(had, cubby_get_string(cubby_at(answers, i), "digest", ""));
        cubby_object_remove(links, cubby_get_string(cubby_at(files, i), "url", ""));
    }
    bool full = answers && cubby_count(answers) < cubby_count(files);
    return !full && add_others(parts, had, links) && all;
}

cubby_value *sight_message_take(struct box *box, cubby_value *message,
                                const cubby_value *attachments) {
    CUBBY_AUTO_VALUE cubby_value *had = cubby_object(), *links = cubby_object();
    CUBBY_AUTO_VALUE cubby_value *parts = take_images(cubby_get(message, "content"), had, links);
    CUBBY_AUTO_VALUE cubby_value *files = images_in_box(attachments);
    vision_remember(box->link);
    if (cubby_count(had) + cubby_count(links) + cubby_count(files) == 0) {
        return message;
    }
    const char *remark = NULL;
    if (!vision_has(box->link, NULL)) {
        remark = "You cannot be shown images. Use read to get the text in one.";
    } else if (!add_images(box, parts, files, had, links)) {
        remark = "Not every image is shown in full. Use read to see more.";
    }
    if (remark) {
        cubby_array_push_take(parts, fence_part_take("remark", cubby_string(remark)));
    }
    cubby_value *prepared = cubby_value_copy(message);
    cubby_object_set_take(prepared, "content", CUBBY_MOVE(parts));
    cubby_value_free(message);
    return prepared;
}
