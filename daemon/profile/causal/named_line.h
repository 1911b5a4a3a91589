/* A line that the user has named as FILE:LINE, and its code. FILE is a path or the end of one. */
#pragma once

#include "daemon/patch/space.h"
#include "daemon/profile/atlas.h"

struct named_line {
    const char *option, *text; /* borrowed */
    char *file;
    uint32_t line;
    const char *path; /* the atlas's, once a module has the line */
    site_list starts; /* of its first statement, in each copy that the compiler made */
    uint32_t nearest; /* line that has code, if the file is known and this one has none */
};

typedef VEC(struct named_line) named_lines;

/* `option` is for messages, as in "--line". `text` starts with the file's name. A line that is
 * there already is left out. */
void named_lines_add(named_lines *lines, const char *option, const char *text, size_t file_len,
                     uint32_t line);
void named_lines_free(named_lines *lines);

/* Call once for each module. False if FILE is ambiguous. */
MUST_USE bool named_line_search(struct named_line *named, struct atlas *atlas,
                                const struct module *module, struct error *err);
/* False, saying why, if no module so far has code for it. */
MUST_USE bool named_line_check(const struct named_line *named, struct error *err);
