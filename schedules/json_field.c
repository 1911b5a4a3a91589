#include "schedules/json_field.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "schedules/base/excerpt.h"

#define EXACT_IN_DOUBLE ((uint64_t)1 << 53)

static const char hex_digits[] = "0123456789abcdef";

/* The length of the UTF-8 sequence at `text`, or 0 if there is none (RFC 3629, section 4). */
static size_t sequence_len(const char *text)
{
    const uint8_t *at = (const uint8_t *)text;
    if (at[0] < 0x80)
        return 1;
    if (at[0] < 0xc2 || at[0] > 0xf4)
        return 0;
    size_t len = 2 + (at[0] >= 0xe0) + (at[0] >= 0xf0);
    uint32_t code = at[0] & (0x7fU >> len);
    for (size_t i = 1; i < len; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[len] || code > 0x10ffff || surrogate ? 0 : len;
}

bool json_is_utf8(const char *bytes)
{
    for (size_t len = 0; *bytes; bytes += len) {
        len = sequence_len(bytes);
        if (!len)
            return false;
    }
    return true;
}

/* With valid arguments jansson fails only for lack of memory, which is fatal everywhere else. */
static json_t *made(json_t *value)
{
    assert(value);
    return value;
}

json_t *json_text(const char *bytes)
{
    static const char replacement[] = "\xef\xbf\xbd";
    if (!bytes)
        return json_null();
    AUTO_FREE char *text = must_alloc(strlen(bytes) + 1, strlen(replacement));
    char *end = text;
    while (*bytes) {
        size_t len = sequence_len(bytes);
        end = len ? mempcpy(end, bytes, len) : stpcpy(end, replacement);
        bytes += MAX(len, 1);
    }
    return made(json_string(text));
}

json_t *json_bytes(const char *bytes)
{
    if (!bytes || json_is_utf8(bytes))
        return json_text(bytes);
    AUTO_FREE char *hex = must_alloc(strlen(bytes) + 1, 2);
    for (size_t i = 0; bytes[i]; i++) {
        hex[2 * i] = hex_digits[(uint8_t)bytes[i] >> 4];
        hex[2 * i + 1] = hex_digits[(uint8_t)bytes[i] & 15];
    }
    return made(json_pack("{s:s}", "hex", hex));
}

json_t *json_count(uint64_t value)
{
    return value < EXACT_IN_DOUBLE ? made(json_integer((json_int_t)value)) : json_hex(value);
}

json_t *json_hex(uint64_t value)
{
    char text[sizeof "0x" + 16];
    (void)snprintf(text, sizeof text, "0x%" PRIx64, value);
    return made(json_string(text));
}

void json_put(json_t *object, const char *key, json_t *value)
{
    if (json_is_null(value))
        return;
    if (json_object_set_new(object, key, value) != 0)
        abort();
}

void json_push(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) != 0)
        abort();
}

char *json_to_text(const json_t *json)
{
    char *text = json_dumps(json, JSON_DUMP_FLAGS | JSON_COMPACT | JSON_ENCODE_ANY);
    assert(text);
    return text;
}

/* DEL is the one control character that jansson leaves as it is. It can only be in a string. */
static int put_without_del(const char *bytes, size_t len, void *out)
{
    for (const char *del; (del = memchr(bytes, 0x7f, len)); len -= del + 1 - bytes, bytes = del + 1)
        fprintf(out, "%.*s\\u007F", (int)(del - bytes), bytes);
    fwrite(bytes, 1, len, out);
    return 0;
}

void json_print_inline(FILE *out, const json_t *json)
{
    json_dump_callback(json, put_without_del, out, JSON_DUMP_FLAGS | JSON_ENCODE_ANY);
}

void json_print(FILE *out, const json_t *json)
{
    json_dump_callback(json, put_without_del, out, JSON_DUMP_FLAGS | JSON_INDENT(2));
    fputc('\n', out);
}

json_t *json_from_text(const char *text, size_t len, struct error *err)
{
    if (len > JSON_MAX_DOCUMENT_BYTES) {
        error_set(err, "the document is over %d MiB", JSON_MAX_DOCUMENT_BYTES >> 20);
        return NULL;
    }
    json_error_t why;
    json_t *json = json_loadb(len ? text : "", len, JSON_REJECT_DUPLICATES, &why);
    if (!json)
        error_set(err, "not valid JSON: line %d: %s", why.line, excerpt_of(why.text).text);
    return json;
}

bool json_check_keys(const json_t *json, const char *const *keys, struct error *err)
{
    if (!json_is_object(json))
        return fail(err, "expected an object");
    json_t *object = (json_t *)json; /* jansson's iterators take no const */
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        const char *const *known = keys;
        while (*known && strcmp(*known, key) != 0)
            known++;
        if (!*known)
            return fail(err, "unknown key \"%s\"", excerpt_of(key).text);
    }
    return true;
}

/* `*value` is NULL for an optional key that is absent or null. */
static bool look_up(const json_t *object, const char *key, enum presence presence,
                    const json_t **value, struct error *err)
{
    if (!json_is_object(object))
        return fail(err, "expected an object");
    const json_t *found = json_object_get(object, key);
    *value = json_is_null(found) ? NULL : found;
    return *value || presence == OPTIONAL || fail(err, "\"%s\" is missing", key);
}

bool json_get(const json_t *object, const char *key, enum presence presence, json_type type,
              const json_t **out, struct error *err)
{
    static const char *const type_names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",
        [JSON_STRING] = "a string",  [JSON_INTEGER] = "a whole number",
        [JSON_REAL] = "a number",    [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    const json_t *value = NULL;
    if (!look_up(object, key, presence, &value, err))
        return false;
    if (!value)
        return true;
    if (json_typeof(value) != type && !(type == JSON_REAL && json_is_integer(value)))
        return fail(err, "\"%s\" must be %s", key, type_names[type]);
    *out = value;
    return true;
}

bool json_get_list(const json_t *object, const char *key, size_t max_len, const json_t **out,
                   struct error *err)
{
    *out = NULL;
    if (!json_get(object, key, OPTIONAL, JSON_ARRAY, out, err))
        return false;
    if (json_array_size(*out) > max_len)
        return fail(err, "\"%s\" has %zu entries; the limit is %zu", key, json_array_size(*out),
                    max_len);
    return true;
}

bool json_get_flag(const json_t *object, const char *key, bool *out, struct error *err)
{
    const json_t *value = NULL;
    if (!look_up(object, key, OPTIONAL, &value, err))
        return false;
    if (!value)
        return true;
    if (!json_is_boolean(value))
        return fail(err, "\"%s\" must be true or false", key);
    *out = json_is_true(value);
    return true;
}

bool json_is_hex(const char *text, size_t max_len)
{
    size_t len = strspn(text, hex_digits);
    return len > 0 && len <= max_len && !text[len];
}

bool json_get_u64(const json_t *object, const char *key, enum presence presence, uint64_t *out,
                  struct error *err)
{
    const json_t *value = NULL;
    if (!look_up(object, key, presence, &value, err))
        return false;
    const char *text = json_string_value(value);
    if (json_is_integer(value) && json_integer_value(value) >= 0)
        *out = (uint64_t)json_integer_value(value);
    else if (text && strncmp(text, "0x", 2) == 0 && json_is_hex(text + 2, 16))
        *out = strtoull(text + 2, NULL, 16);
    else if (value)
        return fail(err, "\"%s\" must be a whole number from 0, or a string such as \"0x1f\"", key);
    return true;
}

bool json_get_u32(const json_t *object, const char *key, enum presence presence, uint32_t *out,
                  struct error *err)
{
    uint64_t wide = *out;
    if (!json_get_u64(object, key, presence, &wide, err))
        return false;
    if (wide > UINT32_MAX)
        return fail(err, "\"%s\" is too large", key);
    *out = (uint32_t)wide;
    return true;
}

bool json_get_thread(const json_t *object, thread_id *out, struct error *err)
{
    const json_t *name = NULL;
    if (!json_get(object, "thread", REQUIRED, JSON_STRING, &name, err))
        return false;
    if (!thread_name_parse(json_string_value(name), out))
        return fail(err, "\"%s\" is not a thread name", excerpt_of(json_string_value(name)).text);
    return true;
}

static int hex_value(char digit)
{
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

bool json_read_bytes(const json_t *value, char **out, struct error *err)
{
    if (json_is_string(value)) {
        *out = must_strdup(json_string_value(value));
        return true;
    }
    const char *hex = json_string_value(json_object_get(value, "hex"));
    if (!hex || json_object_size(value) != 1)
        return fail(err, "expected a string");
    size_t digits = strlen(hex);
    if (digits % 2 || !json_is_hex(hex, digits))
        return fail(err, "\"hex\" must be pairs of lower-case hex digits");
    AUTO_FREE char *bytes = must_alloc(digits / 2 + 1, 1);
    for (size_t i = 0; i < digits / 2; i++) {
        bytes[i] = (char)(hex_value(hex[2 * i]) * 16 + hex_value(hex[2 * i + 1]));
        if (!bytes[i])
            return fail(err, "a string cannot hold a NUL byte");
    }
    *out = TAKE_PTR(bytes);
    return true;
}

bool json_get_bytes(const json_t *object, const char *key, enum presence presence, char **out,
                    struct error *err)
{
    const json_t *value = NULL;
    if (!look_up(object, key, presence, &value, err))
        return false;
    return !value || json_read_bytes(value, out, err) || fail_while(err, "%s", key);
}
