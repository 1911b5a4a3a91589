/* What being measured costs a program in processor time, which is then not taken for its own. */
#pragma once

/* Each takes some milliseconds, and gives 0 if the system does not allow it. */
double intrusion_of_sample_ns(void);
/* The calling thread must have no children. */
double intrusion_of_stop_ns(void);
