/* A zone's distance from UTC at one moment, in seconds east. Pure. The C library can tell that
 * only for the zone of the whole process, which belongs to the host. */
#ifndef SDK_CORE_TZIF_H
#define SDK_CORE_TZIF_H

#include <cubby/zone.h>

/* From a POSIX rule, such as "CET-1CEST,M3.5.0,M10.5.0/3". False if it is not one. */
bool tzif_rule_offset(const char *rule, time_t now, long *offset_s);

#define TZIF_RULE_SIZE CUBBY_ZONE_NAME_SIZE

/* From a file in the format of RFC 8536, version 2 or later; also gives the rule at its end. False
 * if it is not one. */
bool tzif_file_offset(cubby_text file, time_t now, long *offset_s, char rule[TZIF_RULE_SIZE]);

#endif
