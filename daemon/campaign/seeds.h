/* The schedules that one search of a target leaves for the next to start from. */
#pragma once

#include "daemon/campaign/hunt.h"

/* After the first run, with the lock held. Those of another build are left out. */
void seeds_suggest(struct hunt *hunt);
/* Once the workers have ended. Appends those that added most coverage. */
void seeds_keep(struct hunt *hunt, schedule_list *kept);
