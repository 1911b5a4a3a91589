/* Findings as files that people pass around. */
#pragma once

#include <stdio.h>

#include "corpus/corpus.h"

/* JSON, laid out to be read in a bug report. */
void exchange_print(FILE *out, const struct finding *finding);
/* Appends the findings in `bytes`: an exported one, or what --json wrote for run, show, replay or
 * regress. After a failure `findings` may have gained some of them. */
MUST_USE bool exchange_parse(const char *bytes, size_t len, finding_list *findings,
                             struct error *err);
/* The same from a file, where "-" is standard input. Errors name the file. */
MUST_USE bool exchange_read(const char *path, finding_list *findings, struct error *err);
