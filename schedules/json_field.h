/* Values to and from JSON, for the formats in this folder and for reports.
 *
 * Writers return a new reference and cannot fail. Readers take an object and a key, treat the
 * document as untrusted, and name the key in their error. A reader leaves `*out` alone when an
 * optional key is absent or null. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "schedules/base/memory.h"
#include "schedules/thread_name.h"

/* ASCII keeps a target's control characters off terminals; 15 digits print 0.06 as 0.06. */
#define JSON_DUMP_FLAGS (JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))
#define JSON_MAX_DOCUMENT_BYTES (64 << 20)

bool json_is_utf8(const char *bytes);
/* Whether `text` is 1 to `max_len` lower-case hex digits. */
bool json_is_hex(const char *text, size_t max_len);

/* For people: a string in which each invalid byte is U+FFFD. NULL gives null. */
json_t *json_text(const char *bytes);
/* Exact: a string if the bytes are UTF-8, otherwise {"hex": "..."}. NULL gives null. */
json_t *json_bytes(const char *bytes);
/* A number below 2^53, which every JSON reader keeps exact; otherwise as json_hex(). */
json_t *json_count(uint64_t value);
/* The string "0x...". */
json_t *json_hex(uint64_t value);

/* These take over `value`. json_put() leaves a null out. */
void json_put(json_t *object, const char *key, json_t *value);
void json_push(json_t *array, json_t *value);

/* Compact text in ASCII, for free(). */
char *json_to_text(const json_t *json);
/* Indented text in ASCII, and a newline. */
void json_print(FILE *out, const json_t *json);
/* The same on one line, which it does not end. */
void json_print_inline(FILE *out, const json_t *json);
/* Refuses duplicate keys, NUL in strings, and more than JSON_MAX_DOCUMENT_BYTES. */
MUST_USE json_t *json_from_text(const char *text, size_t len, struct error *err);

enum presence { OPTIONAL, REQUIRED };

/* Whether `json` is an object whose keys are all in `keys`, which ends with NULL. */
MUST_USE bool json_check_keys(const json_t *json, const char *const *keys, struct error *err);
/* `*out` is lent. JSON_REAL stands for any number. */
MUST_USE bool json_get(const json_t *object, const char *key, enum presence presence,
                       json_type type, const json_t **out, struct error *err);
/* An absent list is NULL, which jansson treats as empty. */
MUST_USE bool json_get_list(const json_t *object, const char *key, size_t max_len,
                            const json_t **out, struct error *err);
MUST_USE bool json_get_flag(const json_t *object, const char *key, bool *out, struct error *err);
/* These read json_count() and json_hex() alike. */
MUST_USE bool json_get_u64(const json_t *object, const char *key, enum presence presence,
                           uint64_t *out, struct error *err);
MUST_USE bool json_get_u32(const json_t *object, const char *key, enum presence presence,
                           uint32_t *out, struct error *err);
/* The key is "thread", and it is required. */
MUST_USE bool json_get_thread(const json_t *object, thread_id *out, struct error *err);
/* These read json_text() and json_bytes() alike. `*out` is for free(). */
MUST_USE bool json_get_bytes(const json_t *object, const char *key, enum presence presence,
                             char **out, struct error *err);
MUST_USE bool json_read_bytes(const json_t *value, char **out, struct error *err);
