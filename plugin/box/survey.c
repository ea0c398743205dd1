/* Runs the survey through `exec`, and keeps from its output only what was asked for. */
#include "plugin/box/survey.h"

#include "plugin/box/runtime.h"
#include "plugin/memory/store.h"
#include "plugin/tools/catalog.h"
#include "plugin/tools/sandbox.h"

#include <string.h>

#define FRESH_S 600
#define TIMEOUT_MS 5000
#define MAX_SCRIPT_BYTES 8192
#define MAX_MEMORY_MIB (1 << 20) /* More is how some kernels say that there is no limit. */

static const struct store_name STORED = {"box", 1, .lasts = true};

const char *const SURVEY_PROGRAMS[] = {
    "python3", "node",  "soffice", "pandoc", "pdftotext", "tesseract", "ffmpeg",  "convert",
    "zip",     "unzip", "7z",      "git",    "curl",      "pip",       "gcc",     "java",
    "go",      "cargo", "sqlite3", "jq",     "Rscript",   "dot",       "xelatex", NULL};
const char *const SURVEY_PACKAGES[] = {
    "pandas",  "matplotlib", "numpy",  "openpyxl", "docx", "pptx",       "reportlab",
    "fpdf",    "PIL",        "pypdf",  "PyPDF2",   "fitz", "pdfplumber", "scipy",
    "seaborn", "sklearn",    "bs4",    "requests", "yaml", "xlrd",       "xlsxwriter",
    "cv2",     "sympy",      "pytest", NULL};

extern const char survey_script[]; /* survey.sh */

static bool has_word(const char *text, const char *word, char separator) {
    size_t size = strlen(word);
    for (const char *at = text; (at = strstr(at, word)); at += size) {
        if ((at == text || at[-1] == separator) && at[size] == separator) {
            return true;
        }
    }
    return false;
}

bool survey_found(const cubby_value *survey, const char *name) {
    return has_word(cubby_get_string(survey, "found", ""), name, ' ');
}

/* With `output`, only those that are a line of it. */
static void append_names(cubby_buffer *out, const char *const *names, const char *output) {
    for (; *names; names++) {
        if (!output || has_word(output, *names, '\n')) {
            cubby_buffer_printf(out, "%s ", *names);
        }
    }
}

static bool is_due(const struct box *box, bool software_changed) {
    const cubby_value *latest = box->survey ? box->survey : store_get(box->link, &STORED);
    bool old = llabs(time(NULL) - cubby_get_int(latest, "time_s", 0)) >= FRESH_S;
    return box->id && !box->barred && !box->disowned && !box->waited_in_vain &&
           (software_changed || (old && !box->surveyed)) &&
           catalog_grants(box->link->context, "exec");
}

static void send_script(struct box *box) {
    CUBBY_AUTO_BUFFER cubby_buffer script = cubby_buffer_init(MAX_SCRIPT_BYTES);
    cubby_buffer_append_string(&script, "programs='");
    append_names(&script, SURVEY_PROGRAMS, NULL);
    cubby_buffer_append_string(&script, "' packages='");
    append_names(&script, SURVEY_PACKAGES, NULL);
    cubby_buffer_printf(&script, "'\n%s", survey_script);
    CUBBY_AUTO_VALUE cubby_value *parameters = sandbox_script_take(cubby_string_take(&script));
    box->surveyed = true;
    box->surveying = sandbox_own_request("exec", parameters);
    box->surveying.timeout_ms = TIMEOUT_MS;
    link_send(box->link, &box->surveying);
}

void survey_begin(struct box *box) {
    if (is_due(box, false)) {
        send_script(box);
    }
}

static int finish_survey(struct box *box, cubby_error *error) {
    static const char last_line[] = "memory";
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    int status = link_finish(box->link, &box->surveying, &result, error);
    cubby_request_clear(&box->surveying);
    CUBBY_TRY(status);
    const char *output = cubby_get_string(result, "stdout", ""),
               *memory = strstr(output, last_line);
    if (!memory) {
        return cubby_fail(error, CUBBY_REMOTE, "the command did not finish");
    }
    long long mib = strtoll(memory + strlen(last_line), NULL, 10) / (1 << 20);
    CUBBY_AUTO_BUFFER cubby_buffer found = cubby_buffer_init(MAX_SCRIPT_BYTES);
    append_names(&found, SURVEY_PROGRAMS, output);
    append_names(&found, SURVEY_PACKAGES, output);
    cubby_value_free(box->survey);
    box->survey =
        CUBBY_OBJECT_OF({"found", cubby_string_take(&found)},
                        {"network", cubby_bool(has_word(output, "network", '\n'))},
                        {"memory_mib", mib > 0 && mib < MAX_MEMORY_MIB ? cubby_int(mib) : NULL},
                        {"inbox", runtime_inbox(box)}, {"time_s", cubby_int(time(NULL))});
    return store_is_there(box->link) ? store_set(box->link, &STORED, box->survey, error) : 0;
}

const cubby_value *survey_latest(struct box *box, bool software_changed) {
    const cubby_value *stored = box->survey ? NULL : store_get(box->link, &STORED);
    if (cubby_get(stored, "found")) {
        box->survey = cubby_value_ref(stored);
    }
    if (is_due(box, software_changed)) {
        cubby_request_clear(&box->surveying);
        send_script(box);
    }
    cubby_error error = {0};
    if (box->surveying.action && finish_survey(box, &error) < 0) {
        box_log(box, "could not survey its box:", error.message);
    }
    return box->survey;
}
