#include "corpus/schema.h"

#include <assert.h>

#include "schedules/base/memory.h"

/* clang-format off */
#define TABLES_ADDED_IN_2(create)          \
    create " ignored ("                    \
    " id TEXT PRIMARY KEY,"                \
    " is_ignored INTEGER NOT NULL,"        \
    " reason BLOB NOT NULL,"               \
    " stamp_us INTEGER NOT NULL);"         \
    create " searches ("                   \
    " target_key TEXT PRIMARY KEY,"        \
    " family TEXT NOT NULL,"               \
    " shard TEXT NOT NULL,"                \
    " rounds INTEGER NOT NULL,"            \
    " stamp_us INTEGER NOT NULL,"          \
    " build TEXT NOT NULL,"                \
    " runs INTEGER NOT NULL,"              \
    " time_ns INTEGER NOT NULL,"           \
    " tried BLOB NOT NULL);"               \
    create " jobs ("                       \
    " number INTEGER PRIMARY KEY,"         \
    " home TEXT NOT NULL,"                 \
    " is_cancelled INTEGER NOT NULL,"      \
    " request TEXT NOT NULL,"              \
    " progress TEXT NOT NULL);"
/* clang-format on */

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
    /* No row is rewritten: a stamp that is NULL is worked out from the rest of its row. */
    [1] = "ALTER TABLE findings ADD COLUMN stamp_us INTEGER;"
          "ALTER TABLE schedules ADD COLUMN stamp_us INTEGER;" //
    TABLES_ADDED_IN_2("CREATE TABLE")                          //
    "CREATE INDEX searches_by_family ON searches (family);"
    "CREATE INDEX searches_by_age ON searches (stamp_us);",
};

static const char *const disguises[] = {
    [1] = "CREATE TEMP VIEW findings AS SELECT *, NULL AS stamp_us FROM main.findings;"
          "CREATE TEMP VIEW schedules AS SELECT *, NULL AS stamp_us FROM main.schedules;" //
    TABLES_ADDED_IN_2("CREATE TEMP TABLE"),
};

_Static_assert(COUNT_OF(migrations) == SCHEMA_VERSION, "one migration a version");
_Static_assert(COUNT_OF(disguises) == SCHEMA_VERSION, "one disguise an earlier version");

const char *schema_migration(int version)
{
    assert(version >= 0 && version < SCHEMA_VERSION);
    return migrations[version];
}

const char *schema_disguise(int version)
{
    assert(version > 0 && version < SCHEMA_VERSION);
    return disguises[version];
}

const char *schema_probe(void)
{
    return "SELECT sequence, f.id, kind, summary, program, file, line, slowdowns, f.tried,"
           " reproduced, times_found, first_found_s, last_found_s, f.document, f.stamp_us,"
           " k.target_key, position, k.document, k.stamp_us,"
           " i.id, is_ignored, reason, i.stamp_us,"
           " s.target_key, family, shard, rounds, s.stamp_us, build, runs, time_ns, s.tried,"
           " number, home, is_cancelled, request, progress"
           " FROM findings f CROSS JOIN schedules k CROSS JOIN ignored i CROSS JOIN searches s"
           " CROSS JOIN jobs";
}
