/* Findings as people and scripts read them. */
#include "tools/admin/doctor/finding.h"

#include "system/terminal_text.h"

#include <stdio.h>

void finding_print(const cubby_value *finding) {
    CUBBY_AUTO_BUFFER cubby_buffer detail = cubby_buffer_init(65536);
    terminal_text_append(&detail, cubby_get_text(finding, "detail"), true);
    printf("%-7s%-10s %s\n", cubby_get_text(finding, "status").data,
           cubby_get_text(finding, "name").data, cubby_buffer_text(&detail).data);
    const char *fix = cubby_get_string(finding, "fix", NULL);
    if (fix) {
        printf("%-7s%-11s%s\n", "", "to fix:", fix);
    }
}

bool findings_failed(const cubby_value *findings) {
    for (size_t i = 0; i < cubby_count(findings); i++) {
        if (cubby_text_equals(cubby_get_text(cubby_at(findings, i), "status"), "failed")) {
            return true;
        }
    }
    return false;
}
