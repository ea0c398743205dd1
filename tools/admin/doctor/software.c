/* Debian's modules serve only Debian's Python, and apt refuses Debian's npm beside another maker's
 * Node. So the cure for a missing part depends on whose runtime the boxes find. */
#include "tools/admin/doctor/software.h"

#include "box/engine/engine.h"
#include "box/engine/process.h"
#include "tools/admin/doctor/finding.h"

#include <string.h>

#define PATIENCE_MS 60000
#define MAX_LINE_BYTES 4096

#define HAS_PROGRAM(name) "test -x \"$(command -v " name ")\""
#define HAS_MODULE(name) \
    "python3 -c 'import importlib.util as u; exit(not u.find_spec(\"" name "\"))'"
#define HAS_OFFICE(name)                                                                      \
    "p=$(readlink -f \"$(command -v soffice)\") && test -e \"${p%/*}/../share/registry/" name \
    ".xcd\""

/* These two succeed if the runtime is there and is not Debian's. Python's prints its path. */
#define OTHER_PYTHON                                                                \
    "p=$(command -v python3) && real=$(readlink -f \"$p\") && printf %s \"$p\" && " \
    "! grep -qsxF \"default-version = ${real#/usr/bin/}\" /usr/share/python3/debian_defaults"
#define OTHER_NODE "test \"$(node -p process.config.variables.node_shared)\" = false"

typedef enum cure {
    CURE_APT,
    CURE_PIP,
    CURE_PYTHON,
    CURE_NODE,
    CURE_COUNT
} cure;

typedef struct part {
    const char *name;
    const char *test; /* NULL is the engine's search for a Chinese font. */
    const char *package;
    cure otherwise;          /* If the runtime that it belongs to is not Debian's. */
    const char *pip_package; /* For CURE_PIP. NULL is pip itself. */
} part;

static const part usual_parts[] = {
    {"Python", HAS_PROGRAM("python3"), "python3"},
    {"pip", HAS_MODULE("pip"), "python3-pip", CURE_PIP},
    {"venv", HAS_MODULE("ensurepip"), "python3-venv", CURE_PYTHON},
    {"pandas", HAS_MODULE("pandas"), "python3-pandas", CURE_PIP, "pandas"},
    {"openpyxl", HAS_MODULE("openpyxl"), "python3-openpyxl", CURE_PIP, "openpyxl"},
    {"matplotlib", HAS_MODULE("matplotlib"), "python3-matplotlib", CURE_PIP, "matplotlib"},
    {"Node", HAS_PROGRAM("node"), "nodejs"},
    {"npm", HAS_PROGRAM("npm"), "npm", CURE_NODE},
    {"git", HAS_PROGRAM("git"), "git"},
    {"curl", HAS_PROGRAM("curl"), "curl"},
    {"TLS roots", "test -n \"$(ls /etc/ssl/certs)\"", "ca-certificates"},
    {"time zones", "test -e /usr/share/zoneinfo/UTC", "tzdata"},
    {"Chinese fonts", NULL, "fonts-wqy-microhei"},
    {0},
};

/* With these, `read` gives documents and images, and a model can make and convert them. */
static const part document_parts[] = {
    {"Poppler (PDF)", HAS_PROGRAM("pdftotext"), "poppler-utils"},
    {"Poppler's CJK data", "test -d /usr/share/poppler/cMap", "poppler-data"},
    {"ReportLab (PDF)", HAS_MODULE("reportlab"), "python3-reportlab", CURE_PIP, "reportlab"},
    {"python-docx (Word)", HAS_MODULE("docx"), "python3-docx", CURE_PIP, "python-docx"},
    {"xlrd (Excel 97)", HAS_MODULE("xlrd"), "python3-xlrd", CURE_PIP, "xlrd"},
    {"odfpy (OpenDocument)", HAS_MODULE("odf"), "python3-odf", CURE_PIP, "odfpy"},
    {"LibreOffice Writer", HAS_OFFICE("writer"), "libreoffice-writer-nogui"},
    {"LibreOffice Calc", HAS_OFFICE("calc"), "libreoffice-calc-nogui"},
    {"LibreOffice Impress (slides)", HAS_OFFICE("impress"), "libreoffice-impress-nogui"},
    {"Pillow (images)", HAS_MODULE("PIL"), "python3-pil", CURE_PIP, "pillow"},
    {"libheif (HEIC photos)", HAS_PROGRAM("heif-convert"), "libheif-examples"},
    {"Tesseract (OCR)", HAS_PROGRAM("tesseract"), "tesseract-ocr"},
    {"Chinese OCR", "tesseract --list-langs | grep -q ^chi_", "tesseract-ocr-chi-sim"},
    {"FFmpeg (audio and video)", HAS_PROGRAM("ffmpeg"), "ffmpeg"},
    {0},
};

/* Tools that are offered only where boxes have their programs. */
static const struct {
    const char *name;
    part parts[2];
} optional_tools[] = {
    {"python", {{"IPython", HAS_PROGRAM("ipython3"), "ipython3", CURE_PIP, "ipython"}}},
    {"browser", {{"Chromium", HAS_PROGRAM("chromium-headless-shell"), "chromium-headless-shell"}}},
};

typedef struct machine {
    box *box;
    const char *other_python; /* Its path, or NULL if Python is Debian's or missing. */
    bool other_node;
} machine;

/* `output` may be NULL. */
static bool succeeds(box *box, const char *script, cubby_buffer *output) {
    AUTO_PROCESS process *process = NULL;
    cubby_wait wait = cubby_wait_for(PATIENCE_MS);
    process_spec spec = {.script = cubby_text_of(script), .tail_bytes = MAX_LINE_BYTES};
    if (process_start(box, &spec, wait, &process, NULL) < 0 ||
        process_wait(process, wait, NULL) < 0) {
        return false;
    }
    if (output) {
        process_read(process, PROCESS_STDOUT, &(uint64_t){0}, MAX_LINE_BYTES, output);
    }
    return process_inspect(process).exit_code == 0;
}

static cure cure_of(const machine *found, const part *lacking) {
    bool other = lacking->otherwise == CURE_NODE ? found->other_node : found->other_python != NULL;
    return other ? lacking->otherwise : CURE_APT;
}

static void fix_add(cubby_buffer *fix, const machine *found, const part *lacking) {
    const char *python = found->other_python;
    switch (cure_of(found, lacking)) {
    case CURE_APT:
        cubby_buffer_printf(fix, "%s %s",
                            fix->size ? "" : "sudo apt-get install --no-install-recommends",
                            lacking->package);
        break;
    case CURE_PIP:
        if (!lacking->pip_package) {
            cubby_buffer_printf(fix, "sudo %s -m ensurepip", python);
            break;
        }
        if (!strstr(cubby_buffer_text(fix).data, "pip install")) {
            cubby_buffer_printf(fix, "%ssudo %s -m pip install", fix->size ? " && " : "", python);
        }
        cubby_buffer_printf(fix, " %s", lacking->pip_package);
        break;
    default:
        cubby_buffer_printf(fix,
                            "install this %s again from where it came, with %s: it is not Debian's",
                            lacking->otherwise == CURE_NODE ? "Node" : "Python", lacking->name);
    }
}

static void name_add(cubby_buffer *names, const char *name) {
    cubby_buffer_printf(names, "%s%s", names->size ? ", " : "", name);
}

/* Adds one finding for each cure. With `is_tool`, `name` is a tool that needs the parts. */
static void parts_examine(const machine *found, const char *name, bool is_tool, const part *parts,
                          cubby_value *findings) {
    CUBBY_AUTO_BUFFER cubby_buffer present = cubby_buffer_init(MAX_LINE_BYTES);
    cubby_buffer missing[CURE_COUNT], fixes[CURE_COUNT];
    for (cure each = 0; each < CURE_COUNT; each++) {
        missing[each] = fixes[each] = cubby_buffer_init(MAX_LINE_BYTES);
    }
    for (const part *each = parts; each->name; each++) {
        if (each->test ? succeeds(found->box, each->test, NULL) : engine_chinese_font() != NULL) {
            name_add(&present, each->name);
        } else {
            name_add(&missing[cure_of(found, each)], each->name);
            fix_add(&fixes[cure_of(found, each)], found, each);
        }
    }
    if (!is_tool && present.size > 0) {
        finding_add_take(findings, name, "ok", cubby_string_printf("boxes have %s", present.data),
                         NULL);
    }
    for (cure each = 0; each < CURE_COUNT; each++) {
        const char *names = missing[each].data;
        if (missing[each].size > 0) {
            finding_add_take(
                findings, name, "note",
                is_tool ? cubby_string_printf("boxes lack %s, which the %s tool needs", names, name)
                        : cubby_string_printf("boxes lack %s", names),
                fixes[each].data);
        }
        cubby_buffer_clear(&missing[each]);
        cubby_buffer_clear(&fixes[each]);
    }
}

void software_examine(box *box, cubby_value *findings) {
    CUBBY_AUTO_BUFFER cubby_buffer python = cubby_buffer_init(MAX_LINE_BYTES);
    machine found = {box, .other_node = succeeds(box, OTHER_NODE, NULL)};
    found.other_python = succeeds(box, OTHER_PYTHON, &python) ? python.data : NULL;
    parts_examine(&found, "software", false, usual_parts, findings);
    parts_examine(&found, "documents", false, document_parts, findings);
    for (size_t i = 0; i < CUBBY_COUNT(optional_tools); i++) {
        parts_examine(&found, optional_tools[i].name, true, optional_tools[i].parts, findings);
    }
}
