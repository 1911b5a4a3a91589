/* Makes the calling thread wake when it asks to, even if every processor is busy, and with no
 * privilege. Children would inherit that, so begin once they have been made. */
#pragma once

struct promptness {
    int former_slack_ns;
};

struct promptness promptness_begin(void);
void promptness_end(const struct promptness *promptness);
