/* A campaign on the live engine. It makes one run at a time, since each may use every core. A
 * server without --client is kept running under outside traffic instead, while its slowdowns
 * change. */
#pragma once

#include "daemon/campaign/campaign.h"

/* As campaign_run(). `progress` comes zeroed, or as a serial campaign that lost control left it. */
MUST_USE bool live_search_run(const struct target *target, const struct campaign_options *options,
                              const struct campaign_listener *listener,
                              struct campaign_progress *progress, struct error *err);
