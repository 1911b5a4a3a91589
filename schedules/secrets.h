/* Keeps the values of environment variables out of what a program is quoted as saying. Any variable
 * whose value the target does not store may be a secret, so each becomes "${NAME}". Output is cut
 * and clipped before it gets here, so parts of a value count too. docs/reports.md has the rules. */
#pragma once

#include "schedules/finding.h"

struct secrets;

/* Those that `environment` holds for `target`. Both are borrowed. */
struct secrets *secrets_new(const struct target *target, char *const *environment);
/* For AUTO(secrets_cleanup). */
void secrets_cleanup(struct secrets **secrets);
/* Rewrites `*text`, which is for free() and may be NULL. */
void secrets_mask(const struct secrets *secrets, char **text);

/* Whether the name in "NAME=VALUE" is that of a password, key or token. */
bool secrets_names_a_credential(const char *entry);

/* The same for a single text. */
void secrets_mask_text(char **text, const struct target *target, char *const *environment);
/* Rewrites the summary and the output, which are all that quote the program. */
void secrets_mask_finding(struct finding *finding, char *const *environment);
