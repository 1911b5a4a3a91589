/* Short names for places in a program. Every result is the caller's to free. */
#pragma once

#include "schedules/finding.h"

/* "kv.c:27"; without debug information "kv+0x11a9"; "?" if nothing is known or `frame` is NULL. */
char *location_of_frame(const struct frame *frame);
/* Of the innermost frame that is the program's own. */
char *location_of_place(const struct place *place);
/* The finding's summary and, unless that already says it, where the failing thread was. */
char *location_headline(const struct finding *finding);
