#include "daemon/report/exchange.h"

#include <fcntl.h>
#include <iconv.h>

#include "daemon/os.h"
#include "schedules/finding_json.h"

#define READ_STEP 65536

static bool is_container(const json_t *json)
{
    return json_is_object(json) || json_is_array(json);
}

/* `index` must start at 0. In an array, `member` is NULL. */
#define EACH_CHILD(json, index, member)                          \
    for (void *member = json_object_iter(json);                  \
         index < json_object_size(json) + json_array_size(json); \
         index++, member = json_object_iter_next(json, member))

static json_t *child_at(const json_t *json, size_t index, void *member)
{
    return member ? json_object_iter_value(member) : json_array_get(json, index);
}

static bool is_flat(json_t *json)
{
    size_t i = 0;
    EACH_CHILD(json, i, member)
    if (is_container(child_at(json, i, member)))
        return false;
    return true;
}

/* A frame, a point or a list of words takes one line, where jansson would give each value one. */
static void print_value(FILE *out, json_t *json, int indent)
{
    if (is_flat(json)) {
        json_print_inline(out, json);
        return;
    }
    size_t i = 0;
    fputc(json_is_object(json) ? '{' : '[', out);
    EACH_CHILD(json, i, member)
    {
        fprintf(out, "%s\n%*s", i ? "," : "", indent + 2, "");
        if (member)
            fprintf(out, "\"%s\": ", json_object_iter_key(member));
        print_value(out, child_at(json, i, member), indent + 2);
    }
    fprintf(out, "\n%*s%c", indent, "", json_is_object(json) ? '}' : ']');
}

void exchange_print(FILE *out, const struct finding *finding)
{
    json_auto_t *json = finding_to_json(finding);
    json_object_del(json, "spans"); /* thousands of lines that no replay needs */
    print_value(out, json, 0);
    fputc('\n', out);
}

static bool starts_with(const char *bytes, size_t len, const char *mark)
{
    return len >= strlen(mark) && memcmp(bytes, mark, strlen(mark)) == 0;
}

/* Copied from a bug report, it may have Markdown's fence around it. Line numbers stay right. */
static json_t *json_from_pasted_text(const char *text, size_t len, struct error *err)
{
    const char *start = starts_with(text, len, "```") ? memchr(text, '\n', len) : NULL;
    if (!start)
        return json_from_text(text, len, err);
    const char *end = text + len;
    return json_from_text(start, ((char *)memmem(start, end - start, "\n```", 4) ?: end) - start,
                          err);
}

/* What PowerShell's `>` makes. */
static json_t *json_from_utf16(const char *bytes, size_t len, struct error *err)
{
    size_t size = 2 * len, room = size;
    AUTO_FREE char *text = must_alloc(size, 1);
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool converted = converter != (iconv_t)-1 &&
                     iconv(converter, (char **)&bytes, &len, &(char *){ text }, &room) == 0;
    if (!converted)
        error_set_errno(err, "cannot read it as UTF-16");
    if (converter != (iconv_t)-1)
        iconv_close(converter);
    return converted ? json_from_pasted_text(text, size - room, err) : NULL;
}

static json_t *json_from_saved_text(const char *bytes, size_t len, struct error *err)
{
    if (starts_with(bytes, len, "\xff\xfe") || starts_with(bytes, len, "\xfe\xff"))
        return json_from_utf16(bytes, len, err);
    size_t mark = starts_with(bytes, len, "\xef\xbb\xbf") ? 3 : 0;
    return json_from_pasted_text(bytes + mark, len - mark, err);
}

static bool add_finding(const json_t *json, finding_list *findings, struct error *err)
{
    struct finding finding;
    if (!finding_from_json(json, &finding, err))
        return false;
    VEC_PUSH(findings, finding);
    return true;
}

static bool add_list(const json_t *list, finding_list *findings, struct error *err)
{
    if (json_object_get(json_array_get(list, 0), "times_found") &&
        !json_object_get(json_array_get(list, 0), "schedule"))
        return fail(err, "it only lists findings; 'racefuzz export ID' writes a whole one");
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!add_finding(json_array_get(list, i), findings, err))
            return fail_while(err, "findings[%zu]", i);
    return true;
}

bool exchange_parse(const char *bytes, size_t len, finding_list *findings, struct error *err)
{
    if (len == 0)
        return fail(err, "it is empty");
    if (starts_with(bytes, len, "SQLite format 3"))
        return fail(err, "it is a database; 'racefuzz merge' takes a corpus");
    json_auto_t *json = json_from_saved_text(bytes, len, err);
    if (!json)
        return false;
    const json_t *list = json_is_array(json) ? json : json_object_get(json, "findings");
    if (json_is_array(list))
        return add_list(list, findings, err);
    const json_t *finding = json_object_get(json, "finding") ?: json;
    if (!json_object_get(finding, "schedule") && !json_object_get(finding, "target"))
        return fail(err, "it is JSON, but not a finding as 'racefuzz export' writes one");
    return add_finding(finding, findings, err);
}

bool exchange_read(const char *path, finding_list *findings, struct error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    AUTO_CLOSE int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    AUTO_VEC VEC(char) bytes = { 0 };
    for (ssize_t got = 1; got > 0; bytes.len += got) {
        if (bytes.len > JSON_MAX_DOCUMENT_BYTES)
            return fail(err, "%s: it is over %d MiB", name, JSON_MAX_DOCUMENT_BYTES >> 20);
        VEC_RESERVE(&bytes, bytes.len + READ_STEP);
        got = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, bytes.items + bytes.len, READ_STEP));
        if (got < 0)
            return fail_errno(err, "cannot read %s", name);
    }
    return exchange_parse(bytes.items, bytes.len, findings, err) || fail_while(err, "%s", name);
}
