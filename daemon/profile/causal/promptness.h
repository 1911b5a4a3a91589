/* Makes the calling thread wake when it asks to, even if every processor is busy, and with no
 * privilege. Children would inherit that, so begin once they have been made. */
#pragma once

#include <stdbool.h>

/* All zero until it has begun. */
struct promptness {
    bool has_begun;
    int former_slack_ns;
};

/* Neither does anything the second time. */
void promptness_begin(struct promptness *promptness);
void promptness_end(struct promptness *promptness);
