/* The schedules that one search of a target leaves for the next to start from. */
#pragma once

#include "daemon/campaign/hunt.h"

/* After the first run, whose trace hash is given, with the lock held. The sites of another build
 * are looked for in this one, and a seed with a site that is gone is left out. */
void seeds_suggest(struct hunt *hunt, uint64_t trace);
/* With the lock held. Appends those that added most coverage. */
void seeds_keep(struct hunt *hunt, schedule_list *kept);
/* Lets a later build find their sites. Without the lock, and by one thread only. */
void seeds_label(struct hunt *hunt, schedule_list *kept);
