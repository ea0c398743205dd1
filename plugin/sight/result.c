/* Turns `read` of a binary file into its text and images. */
#include "plugin/sight/reader.h"
#include "plugin/sight/sight.h"
#include "plugin/sight/vision.h"

static cubby_value *without_images(const cubby_value *given) {
    cubby_value *result = cubby_value_copy(given);
    const char *notice = cubby_get_string(given, "notice", "");
    cubby_object_remove(result, "images");
    cubby_object_set_take(result, "notice",
                          cubby_string_printf("%s%sYou cannot be shown the images of this result.",
                                              notice, *notice ? " " : ""));
    return result;
}

static cubby_value *images_of(const cubby_value *answer) {
    const cubby_value *all = cubby_get(answer, "images");
    cubby_value *images = cubby_count(all) > 0 ? cubby_array() : NULL;
    for (size_t i = 0; i < cubby_count(all); i++) {
        const char *type = reader_image_type(cubby_as_text(cubby_at(all, i)));
        cubby_array_push_take(images, CUBBY_OBJECT_OF({"mime_type", cubby_string(type)},
                                                      {"data", cubby_value_ref(cubby_at(all, i))}));
    }
    return images;
}

/* Only these members, since the box wrote them, and others could end the run. */
static cubby_value *page_of(const cubby_value *answer) {
    static const char *const keys[] = {"ok", "error", "truncated", "next_offset", "notice"};
    const cubby_value *result = cubby_get(answer, "result");
    cubby_value *page = cubby_object();
    for (size_t i = 0; i < CUBBY_COUNT(keys); i++) {
        if (cubby_get(result, keys[i])) {
            cubby_object_set_take(page, keys[i], cubby_value_ref(cubby_get(result, keys[i])));
        }
    }
    CUBBY_AUTO_VALUE cubby_value *rest = CUBBY_OBJECT_OF(
        {"images", images_of(answer)}, {"content", cubby_value_ref(cubby_get(result, "content"))});
    cubby_object_merge(page, rest);
    return page;
}

static cubby_value *read_binary(struct sandbox *sandbox, const cubby_value *parameters,
                                const cubby_value *given, size_t max_chars, bool sees) {
    CUBBY_AUTO_VALUE cubby_value *asked = cubby_value_copy(parameters), *answers = NULL;
    if (cubby_get(given, "path")) {
        cubby_object_set_take(asked, "path", cubby_value_ref(cubby_get(given, "path")));
    }
    CUBBY_AUTO_VALUE cubby_value *pages = CUBBY_ARRAY_OF(reader_page(asked, max_chars, sees));
    cubby_error error = {0};
    if (reader_ask(sandbox, pages, NULL, &answers, &error) < 0) {
        return CUBBY_OBJECT_OF(
            {"ok", cubby_bool(false)},
            {"error", cubby_string_printf("This is not UTF-8 text, and it cannot be read as a "
                                          "document or an image: %s.",
                                          error.message)});
    }
    if (cubby_get_path(cubby_at(answers, 0), "result.ok")) {
        return page_of(cubby_at(answers, 0));
    }
    cubby_value *text = cubby_value_copy(given);
    cubby_object_remove(text, "binary");
    return text;
}

cubby_value *sight_result(struct sandbox *sandbox, const cubby_value *parameters,
                          const cubby_value *given, size_t max_chars) {
    const struct link *link = sandbox->box->link;
    if (cubby_get_bool(given, "binary", false)) {
        return read_binary(sandbox, parameters, given, max_chars, vision_has(link, NULL));
    }
    bool unseen = cubby_count(cubby_get(given, "images")) > 0 && !vision_has(link, NULL);
    return unseen ? without_images(given) : cubby_value_ref(given);
}
