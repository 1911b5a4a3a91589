/* Private to corpus/: the `findings` table. */
#pragma once

#include "corpus/transaction.h"

/* When a row last became the latest. One from schema 1 has only whole seconds and its place. */
#define FINDINGS_STAMP "coalesce(stamp_us, last_found_s * 1000000 + sequence % 1000000)"

/* The row's first columns are id and document. `finding` is overwritten. */
MUST_USE bool findings_parse_row(const struct corpus *corpus, sqlite3_stmt *row,
                                 struct finding *finding, struct error *err);
