/* The tables, as the steps that build them. A file's user_version counts the steps that it has had,
 * so a released step never changes: add another. */
#pragma once

#define SCHEMA_APPLICATION_ID 0x5246555a /* "RFUZ" */
#define SCHEMA_VERSION 2

/* The SQL that takes a file from `version` to the next; an empty file is at version 0. */
const char *schema_migration(int version);
/* The SQL that shows a reader a file of an earlier `version` as SCHEMA_VERSION. It makes only
 * temporary tables and views, whose names hide the file's own. */
const char *schema_disguise(int version);
/* A query that compiles only if every table and column of SCHEMA_VERSION is there. */
const char *schema_probe(void);
