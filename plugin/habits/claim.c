/* Links and names are found in any language, and phrases in the main ones. */
#include "plugin/habits/claim.h"

#include "plugin/box/export.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define MAX_PATH_BYTES 1024
#define PHRASE_REACH_BYTES 80
#define DENIAL_REACH_BYTES 16

static const char *const DOCUMENTS[] = {
    "png",  "jpg", "jpeg", "gif", "webp", "svg", "bmp", "pdf", "csv", "tsv", "xlsx", "xls",  "docx",
    "pptx", "odt", "ods",  "zip", "gz",   "7z",  "mp3", "wav", "ogg", "mp4", "webm", "epub", "ics"};
static const char *const SOURCES[] = {"txt", "md",   "json", "html", "xml",  "yaml",
                                      "py",  "js",   "ts",   "sh",   "c",    "go",
                                      "rs",  "java", "sql",  "srt",  "ipynb"};

/* These need nothing beside them. */
static const char *const CLAIMS[] = {
    "](sandbox:", "sandbox:/",     "](/workspace/", "](/mnt/data/",  "](/tmp/",
    "](file:",    "](attachment:", "find attached", "i've attached", "i have attached",
    "请查收",     "见附件",        EXPORT_TOOL};

/* These offer a file if a word for one, or a name, comes soon after them in the same line. */
static const char *const OFFERS[] = {"here is ",
                                     "here's ",
                                     "here’s ",
                                     "here are ",
                                     "attached is ",
                                     "attached are ",
                                     "download ",
                                     "i have converted ",
                                     "i've converted ",
                                     "i have created ",
                                     "i've created ",
                                     "i have generated ",
                                     "i've generated ",
                                     "hier ist ",
                                     "anbei ",
                                     "voici ",
                                     "ci-joint ",
                                     "aquí está ",
                                     "aquí tienes ",
                                     "aqui está ",
                                     "вот ",
                                     "Вот ",
                                     "这是",
                                     "這是"};
static const char *const FILE_WORDS[] = {
    " file",    " chart",   " plot",    " workbook", " spreadsheet", " pdf", " datei", " diagramm",
    " fichier", " archivo", " gráfico", " arquivo",  "файл",         "文件", "图表",   "檔案"};

/* These claim a file if its name is in the same line. */
static const char *const SAVINGS[] = {
    "saved",       "attached",   "download ", "download:", "exported",     "sent ",
    "gespeichert", "enregistré", "guardado",  "salvo",     "сохран",       "保存",
    "下载",        "下載",       "已生成",    "已发送",    "ダウンロード", "저장"};

/* Shortly before one of those, these speak of the user's file, or of what was not done. */
static const char *const DENIALS[] = {"you sent",  "you attached", "you saved",     "you've ",
                                      "you have ", "the attached", "your attached", "not ",
                                      "'t ",       "’t ",          "cannot ",       "unable ",
                                      "failed ",   "无法",         "未能",          "没有"};

/* Only where a word starts, so that "there is" holds no "here is". */
static const char *find(cubby_text text, const char *wanted) {
    size_t size = strlen(wanted);
    bool is_word = isalpha((unsigned char)*wanted);
    for (size_t i = 0; i + size <= text.size; i++) {
        if (tolower((unsigned char)text.data[i]) == (unsigned char)*wanted &&
            !(is_word && i > 0 && isalpha((unsigned char)text.data[i - 1])) &&
            strncasecmp(text.data + i, wanted, size) == 0) {
            return text.data + i;
        }
    }
    return NULL;
}

static bool has_any(cubby_text text, const char *const *words, size_t count) {
    bool has = false;
    for (size_t i = 0; !has && i < count; i++) {
        has = find(text, words[i]) != NULL;
    }
    return has;
}

static bool is_among(cubby_text ending, const char *const *endings, size_t count) {
    bool is = false;
    for (size_t i = 0; !is && i < count; i++) {
        is = strlen(endings[i]) == ending.size && find(ending, endings[i]);
    }
    return is;
}

bool claim_is_document(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && is_among(cubby_text_of(dot + 1), DOCUMENTS, CUBBY_COUNT(DOCUMENTS));
}

/* Takes the next line that is outside code blocks. `before_block` says if one, or a table, is next.
 */
static cubby_text next_line(cubby_text *rest, bool *before_block) {
    cubby_text found = {rest->data, 0};
    *before_block = false;
    for (bool in_block = false; rest->size > 0;) {
        const char *end = memchr(rest->data, '\n', rest->size);
        cubby_text line = {rest->data, end ? (size_t)(end - rest->data) + 1 : rest->size};
        cubby_text words = cubby_text_trim(line);
        bool fence = cubby_text_starts_with(words, "```");
        if (!in_block && !fence && words.size > 0) {
            if (found.size > 0) {
                /* A table is no chart. */
                *before_block |=
                    *words.data == '|' && !find(found, "chart") && !find(found, "plot");
                break;
            }
            found = words;
        }
        in_block ^= fence;
        *before_block |= fence && found.size > 0;
        *rest = (cubby_text){rest->data + line.size, rest->size - line.size};
    }
    return found;
}

static bool is_in_path(char byte) {
    return (unsigned char)byte >= 0x80 || isalnum((unsigned char)byte) ||
           (byte && strchr("._-/", byte));
}

static void add_names(cubby_value *names, cubby_text line) {
    size_t start = 0;
    for (size_t i = 0; i < line.size && cubby_count(names) < CLAIM_MAX_NAMES; i++) {
        start = is_in_path(line.data[i]) ? start : i + 1;
        cubby_text ending = {line.data + i + 1, 0};
        while (line.data[i] == '.' && i + 1 + ending.size < line.size &&
               isalnum((unsigned char)ending.data[ending.size])) {
            ending.size++;
        }
        cubby_text name = {line.data + start, i + 1 + ending.size - start};
        if (ending.size > 0 && i > start && name.size <= MAX_PATH_BYTES &&
            !cubby_text_starts_with(name, "//") &&
            (is_among(ending, DOCUMENTS, CUBBY_COUNT(DOCUMENTS)) ||
             is_among(ending, SOURCES, CUBBY_COUNT(SOURCES)))) {
            cubby_array_push_take(names, cubby_string_text(name));
        }
    }
}

cubby_value *claim_names(cubby_text answer) {
    cubby_value *names = cubby_array();
    for (bool before_block = false; answer.size > 0;) {
        add_names(names, next_line(&answer, &before_block));
    }
    return names;
}

/* Where nothing was run, app.py or Node.js is the subject of advice. */
static bool has_name(cubby_text text, bool worked) {
    CUBBY_AUTO_VALUE cubby_value *names = cubby_array();
    add_names(names, text);
    bool has = false;
    for (size_t i = 0; i < cubby_count(names); i++) {
        const char *name = cubby_as_string(cubby_at(names, i), "");
        has |= worked || claim_is_document(name) || strstr(name, "/workspace/");
    }
    return has;
}

static const char *find_undenied(cubby_text line, const char *words) {
    const char *at = find(line, words);
    cubby_text before = {line.data, at ? (size_t)(at - line.data) + strlen(words) : 0};
    before = cubby_text_tail_bytes(before, strlen(words) + DENIAL_REACH_BYTES);
    return !at || has_any(before, DENIALS, CUBBY_COUNT(DENIALS)) ? NULL : at;
}

static bool tells_of_saving(cubby_text line) {
    bool tells = false;
    for (size_t i = 0; !tells && i < CUBBY_COUNT(SAVINGS); i++) {
        tells = find_undenied(line, SAVINGS[i]) != NULL;
    }
    return tells;
}

/* "Here is the file" claims one, and "here is what the file says" does not. */
static bool offers_file(cubby_text line, bool worked) {
    static const char *const about[] = {"files in ", " what ", " of ", " in ",     " from ",
                                        " how ",     " for ",  "内容", "这是一个", "这是一份"};
    for (size_t i = 0; i < CUBBY_COUNT(OFFERS); i++) {
        const char *at = find_undenied(line, OFFERS[i]);
        cubby_text after = {at, at ? (size_t)(line.data + line.size - at) : 0};
        after = cubby_text_head_bytes(after, PHRASE_REACH_BYTES);
        for (size_t j = 0; j < CUBBY_COUNT(about); j++) {
            const char *end = find(after, about[j]);
            after.size = !end ? after.size : *end == ' ' ? (size_t)(end - at) : 0;
        }
        if (has_any(after, FILE_WORDS, CUBBY_COUNT(FILE_WORDS)) || has_name(after, worked)) {
            return true;
        }
    }
    return false;
}

bool claim_is_made(cubby_text answer, bool worked) {
    bool made = find(answer, EXPORT_TOOL "(");
    for (bool before_block = false; !made && answer.size > 0;) {
        cubby_text line = next_line(&answer, &before_block);
        /* Words before a code block or a table offer that. */
        made = has_any(line, CLAIMS, CUBBY_COUNT(CLAIMS)) ||
               (!before_block && offers_file(line, worked)) ||
               (tells_of_saving(line) && has_name(line, worked));
    }
    return made;
}
