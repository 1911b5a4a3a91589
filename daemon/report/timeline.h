/* Timelines for a page, with a lane for each thread. Widths are percentages, so they fit any window
 * while their text keeps its size. */
#pragma once

#include <stdio.h>

#include "daemon/report/steps.h"

extern const char timeline_style[];

/* A thread's colour, as a class that sets --lane. */
const char *timeline_colour(thread_id thread);
/* The class of a step that is a hold or the failure, or else "". */
const char *timeline_mood(const struct step *step);
/* The steps in their order, evenly spaced. Step N links to the anchor "`anchor`-N". Writes nothing
 * for a finding with no steps. */
void timeline_write_steps(FILE *out, const struct finding *finding, const char *anchor);
/* What the real threads did, in real time. The finding must have spans. */
void timeline_write_spans(FILE *out, const struct finding *finding);
