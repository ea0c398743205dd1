/* Headers, JSON, forms and files. A file is read by offset, so libcurl can start it again. */
#include "tools/http/content.h"

#include <cubby/encoding.h>
#include <string.h>
#include <sys/param.h>

#define MAX_JSON_BYTES (4 * CUBBY_MAX_MESSAGE_BYTES)
#define MAX_NAME_BYTES 4096

void http_content_clear(http_content *self) {
    libcurl.slist_free_all(self->headers);
    libcurl.mime_free(self->form);
    cubby_buffer_clear(&self->json);
}

static int check_line(const http_content *self, cubby_text line, cubby_error *error) {
    return strcspn(line.data, "\r\n") == line.size
               ? 0
               : cubby_fail(error, CUBBY_INVALID, "a header for %s holds a line break",
                            self->request->peer);
}

static int add_header(http_content *self, cubby_text line, cubby_error *error) {
    CUBBY_TRY(check_line(self, line, error));
    struct curl_slist *longer = libcurl.slist_append(self->headers, line.data);
    self->headers = longer ?: self->headers;
    return longer ? 0 : cubby_fail_memory(error);
}

static size_t read_file(char *bytes, size_t size, size_t count, void *user) {
    http_content *self = user;
    const http_file *file = self->request->file;
    size_t wanted = MIN(size * count, (size_t)(self->size - self->offset));
    ssize_t got = (ssize_t)wanted;
    if (file->fd > 0) {
        got = TEMP_FAILURE_RETRY(pread(file->fd, bytes, wanted, self->offset));
    } else if (wanted > 0) {
        memcpy(bytes, file->content.data + self->offset, wanted);
    }
    if (wanted > 0 && got <= 0) {
        self->unreadable = true;
        return CURL_READFUNC_ABORT;
    }
    self->offset += got;
    return (size_t)got;
}

static int seek_file(void *user, curl_off_t offset, int origin) {
    http_content *self = user;
    if (origin != SEEK_SET || offset < 0 || offset > self->size) {
        return CURL_SEEKFUNC_FAIL;
    }
    self->offset = offset;
    return CURL_SEEKFUNC_OK;
}

static int set_json(http_content *self, CURL *easy, cubby_error *error) {
    self->json = cubby_buffer_init(MAX_JSON_BYTES);
    CUBBY_TRY(cubby_json_write(&self->json, self->request->json, error));
    libcurl.easy_setopt(easy, CURLOPT_POSTFIELDS, self->json.data);
    libcurl.easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)self->json.size);
    return add_header(self, cubby_text_of("Content-Type: application/json"), error);
}

static int set_whole_file(http_content *self, CURL *easy, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *type = cubby_string_printf(
        "Content-Type: %s", self->request->file->type ?: "application/octet-stream");
    libcurl.easy_setopt(easy, CURLOPT_POST, 1L);
    libcurl.easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)self->size);
    libcurl.easy_setopt(easy, CURLOPT_READFUNCTION, read_file);
    libcurl.easy_setopt(easy, CURLOPT_READDATA, self);
    libcurl.easy_setopt(easy, CURLOPT_SEEKFUNCTION, seek_file);
    libcurl.easy_setopt(easy, CURLOPT_SEEKDATA, self);
    return cubby_value_failed(type) ? cubby_fail_memory(error)
                                    : add_header(self, cubby_as_text(type), error);
}

static bool add_field(curl_mime *form, const char *name, const cubby_value *value) {
    bool is_text = cubby_as_string(value, NULL) != NULL;
    CUBBY_AUTO_VALUE cubby_value *json = is_text ? NULL : cubby_json_string(value);
    cubby_text text = cubby_as_text(is_text ? value : json);
    curl_mimepart *part = libcurl.mime_addpart(form);
    return (is_text || !cubby_value_failed(json)) && libcurl.mime_name(part, name) == CURLE_OK &&
           libcurl.mime_data(part, text.data, text.size) == CURLE_OK;
}

/* libcurl escapes quotes and line breaks. To many servers a backslash would escape the quote. */
static bool set_name(curl_mimepart *part, const char *name) {
    CUBBY_AUTO_BUFFER cubby_buffer safe = cubby_buffer_init(MAX_NAME_BYTES);
    for (const char *each = name; *each; each++) {
        cubby_buffer_printf(&safe, *each == '\\' ? "%%%02X" : "%c", *each);
    }
    return !safe.failure && libcurl.mime_filename(part, cubby_buffer_text(&safe).data) == CURLE_OK;
}

static int set_form(http_content *self, CURL *easy, cubby_error *error) {
    const http_file *file = self->request->file;
    CUBBY_TRY(check_line(self, cubby_text_of(file->type ?: ""), error));
    self->form = libcurl.mime_init(easy);
    bool good = !file->fields || !cubby_value_failed(file->fields);
    for (size_t i = 0; good && i < cubby_count(file->fields); i++) {
        good = add_field(self->form, cubby_key_at(file->fields, i).data, cubby_at(file->fields, i));
    }
    curl_mimepart *part = libcurl.mime_addpart(self->form);
    if (!good || libcurl.mime_name(part, file->field) != CURLE_OK ||
        !set_name(part, file->name ?: file->field) ||
        libcurl.mime_type(part, file->type) != CURLE_OK ||
        libcurl.mime_data_cb(part, self->size, read_file, seek_file, NULL, self) != CURLE_OK) {
        return cubby_fail_memory(error);
    }
    libcurl.easy_setopt(easy, CURLOPT_MIMEPOST, self->form);
    return 0;
}

int http_content_set(http_content *self, CURL *easy, const http_request *request,
                     cubby_error *error) {
    const http_file *file = request->file;
    self->request = request;
    if (request->headers && cubby_value_failed(request->headers)) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < cubby_count(request->headers); i++) {
        CUBBY_TRY(add_header(self, cubby_as_text(cubby_at(request->headers, i)), error));
    }
    /* Without this, curl waits for a "100 Continue" before a large body. */
    CUBBY_TRY(add_header(self, cubby_text_of("Expect:"), error));
    CUBBY_TRY(request->json ? set_json(self, easy, error) : 0);
    if (file) {
        self->size = file->fd > 0 ? file->size : (int64_t)file->content.size;
        CUBBY_TRY(file->field ? set_form(self, easy, error) : set_whole_file(self, easy, error));
    }
    libcurl.easy_setopt(easy, CURLOPT_HTTPHEADER, self->headers);
    return 0;
}
