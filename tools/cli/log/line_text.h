/* A line of the log, for a person to read. Only our own words ever start a row, so nothing that a
 * user or a model wrote can pass for another line. Pure, but for the time zone. */
#ifndef TOOLS_CLI_LOG_LINE_TEXT_H
#define TOOLS_CLI_LOG_LINE_TEXT_H

#include <cubby/value.h>

/* Such as 2027-01-04 09:12:03. `zone` is as for day_zone(). */
cubby_value *line_time(const char *zone, int64_t at_ms);

/* `line` has its sender's name as `person`. Unless `whole`, a long argument that is no command is
 * shortened. */
void line_text_append(cubby_buffer *out, const cubby_value *line, const char *zone, bool whole);

#endif
