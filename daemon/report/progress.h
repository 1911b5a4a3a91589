/* How far a search has come: the status line while it runs, and what it covered once it ends. */
#pragma once

#include <jansson.h>

#include "daemon/campaign/campaign.h"
#include "daemon/report/terminal.h"

/* One line that is redrawn on a terminal; in a pipe, plain lines that grow further apart. */
struct progress_line {
    struct terminal *terminal;
    bool drawn;
    bool is_plain;       /* even on a terminal */
    double last_seconds; /* of the last plain line */
};

/* For when the program has the terminal: plain lines, which it cannot garble, after a longer wait.
 */
struct progress_line progress_line_beside_program(struct terminal *terminal);
void progress_line_update(struct progress_line *line, const struct campaign_progress *progress);
/* The same for any other work, which began `seconds` ago. */
void progress_line_show(struct progress_line *line, double seconds, const char *status);
/* Call before anything else is printed. */
void progress_line_clear(struct progress_line *line);
/* Clears the line, and prints a note in its place. */
void progress_line_note(struct progress_line *line, const char *text);

void progress_print_summary(struct terminal *out, const struct campaign_progress *progress);
/* A new object with every figure. */
json_t *progress_to_json(const struct campaign_progress *progress);
