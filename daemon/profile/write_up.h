/* All that `racefuzz profile` tells of one run, and its forms: text, JSON and a page. */
#pragma once

#include <jansson.h>

#include "daemon/profile/counts.h"
#include "daemon/profile/hotspots.h"
#include "daemon/profile/sampling.h"
#include "daemon/profile/sheet.h"

struct write_up {
    const struct target *target;
    struct atlas *atlas;
    struct profile profile;
    struct hotspots hotspots;
    struct runner_outcome outcome;
    bool is_counted;
    struct sampling_summary sampling; /* unless it is counted */
    struct counts_summary counting;
    uint64_t supervising_ns; /* racefuzz's own processor time while the program ran */
    double overhead;         /* 0.01 is 1% */
    uint64_t plain_runs;     /* that it was measured against; 0 if it is an estimate */
    string_list notes;
    size_t top; /* rows in each table */
};

enum { WRITE_UP_SHEETS = 3 };

void write_up_free(struct write_up *write_up);

/* Once the profile is complete: finds the hotspots, estimates the overhead unless it was measured,
 * and notes whatever makes them worth less. */
void write_up_finish(struct write_up *write_up);
/* Whether the run gave too little to say anything. */
bool write_up_is_empty(const struct write_up *write_up);

/* The command line, and one sentence on the run. The caller frees them. */
char *write_up_title(const struct write_up *write_up);
char *write_up_summary(const struct write_up *write_up);
/* A long name without its template arguments. The caller frees it. */
char *write_up_short_name(const char *name);
/* Functions, lines and waits. `sheet` must be zeroed. */
void write_up_sheet(const struct write_up *write_up, size_t index, struct sheet *sheet);

void write_up_print(struct terminal *out, const struct write_up *write_up);
json_t *write_up_to_json(const struct write_up *write_up);
void write_up_write_html(FILE *out, const struct write_up *write_up);
