/* One line of the doctor's report. */
#ifndef TOOLS_ADMIN_DOCTOR_FINDING_H
#define TOOLS_ADMIN_DOCTOR_FINDING_H

#include <cubby/value.h>

/* `status` is "ok", "note" or "failed". `fix` may be NULL. */
static inline void finding_add_take(cubby_value *findings, const char *name, const char *status,
                                    cubby_value *detail, const char *fix) {
    cubby_array_push_take(
        findings, CUBBY_OBJECT_OF({"name", cubby_string(name)}, {"status", cubby_string(status)},
                                  {"detail", detail}, {"fix", cubby_string(fix)}));
}

/* To stdout. What it quotes may be anybody's text. */
void finding_print(const cubby_value *finding);
bool findings_failed(const cubby_value *findings);

#endif
