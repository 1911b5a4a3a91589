#include "corpus/schema.h"

#include <assert.h>

#include "schedules/base/memory.h"

static const char *const migrations[] = {
    /* The columns before `document` repeat what a listing shows. `document` is last, so that
     * reading them never follows its overflow pages. */
    [0] = "CREATE TABLE findings ("
          " sequence INTEGER PRIMARY KEY,"
          " id TEXT NOT NULL UNIQUE,"
          " kind TEXT NOT NULL,"
          " summary TEXT NOT NULL,"
          " program BLOB NOT NULL,"
          " file BLOB,"
          " line INTEGER NOT NULL,"
          " slowdowns INTEGER NOT NULL,"
          " tried INTEGER NOT NULL,"
          " reproduced INTEGER NOT NULL,"
          " times_found INTEGER NOT NULL,"
          " first_found_s INTEGER NOT NULL,"
          " last_found_s INTEGER NOT NULL,"
          " document TEXT NOT NULL);"
          "CREATE TABLE schedules ("
          " target_key TEXT NOT NULL,"
          " position INTEGER NOT NULL,"
          " document TEXT NOT NULL,"
          " PRIMARY KEY (target_key, position));",
};

_Static_assert(COUNT_OF(migrations) == SCHEMA_VERSION, "one migration a version");

const char *schema_migration(int version)
{
    assert(version >= 0 && version < SCHEMA_VERSION);
    return migrations[version];
}

const char *schema_probe(void)
{
    return "SELECT sequence, id, kind, summary, program, file, line, slowdowns, tried, reproduced,"
           " times_found, first_found_s, last_found_s, findings.document,"
           " target_key, position, schedules.document FROM findings, schedules";
}
