/* Prints and saves what a program displayed. The library has checked the form of each bundle. */
#include "cli/displays.h"

#include "cli/cli.h"
#include "cli/files.h"

#include <fcntl.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static yyjson_doc *parse(isolet_bytes json)
{
    return must(yyjson_read(json.data, json.size, YYJSON_READ_BIGNUM_AS_RAW));
}

static void print_line(yyjson_val *text)
{
    if (!yyjson_is_str(text))
        return;
    terminal_write_own(ISOLET_STDOUT, isolet_text(""));
    terminal_write_guest(ISOLET_STDOUT, json_bytes(text));
    terminal_write_guest(ISOLET_STDOUT, isolet_text("\n"));
}

void displays_print(const isolet_result *result)
{
    yyjson_doc *bundles = parse(result->displays);
    yyjson_arr_iter each = yyjson_arr_iter_with(yyjson_doc_get_root(bundles));
    for (yyjson_val *bundle; (bundle = yyjson_arr_iter_next(&each));)
        print_line(yyjson_obj_get(bundle, "text/plain"));
    yyjson_doc_free(bundles);
}

void displays_print_text(isolet_bytes json)
{
    yyjson_doc *text = parse(json);
    print_line(yyjson_doc_get_root(text));
    yyjson_doc_free(text);
}

/* By an earlier command, or by a file or a folder of this program. */
static bool is_taken(int folder, const isolet_result *result, const char *name)
{
    size_t size = strlen(name);
    for (size_t i = 0; i < result->file_count; i++)
        if (strncmp(result->files[i].path, name, size) == 0 && strcspn(result->files[i].path, "/") == size)
            return true;
    return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool write_content(int folder, const char *path, yyjson_val *content)
{
    yyjson_val *base64 = yyjson_obj_get(content, JSON_BYTES_TAG);
    if (!base64)
        return files_write(folder, &(isolet_file){path, json_bytes(content)});
    size_t room = yyjson_get_len(base64) + 1;
    unsigned char *bytes = allocate(room);
    int size = b64_pton(yyjson_get_str(base64), bytes, room);
    bool done = size < 0 ? problem("the content of %s is not Base64", path)
                         : files_write(folder, &(isolet_file){path, {(const char *)bytes, (size_t)size}});
    free(bytes);
    return done;
}

static bool write_bundle(int folder, const isolet_result *result, yyjson_val *bundle, unsigned *number)
{
    static const char *const forms[][2] = {
        {"image/png", "png"},   {"image/jpeg", "jpg"},    {"image/gif", "gif"},
        {"image/webp", "webp"}, {"image/svg+xml", "svg"}, {"application/pdf", "pdf"},
        {"text/html", "html"},  {"text/markdown", "md"},  {"text/latex", "tex"},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        yyjson_val *content = yyjson_obj_get(bundle, forms[i][0]);
        char path[32];
        if (!content)
            continue;
        if (*number >= FILES_MAX)
            return problem("displays are numbered only up to %d", FILES_MAX);
        do
            (void)snprintf(path, sizeof path, "display-%u.%s", ++*number, forms[i][1]);
        while (is_taken(folder, result, path));
        return write_content(folder, path, content);
    }
    return true;
}

bool displays_write(int folder, const isolet_result *result)
{
    yyjson_doc *bundles = parse(result->displays);
    yyjson_arr_iter each = yyjson_arr_iter_with(yyjson_doc_get_root(bundles));
    unsigned number = 0;
    bool done = true;
    while (done && yyjson_arr_iter_has_next(&each))
        done = write_bundle(folder, result, yyjson_arr_iter_next(&each), &number);
    yyjson_doc_free(bundles);
    if (!done)
        complain("%s", problem_text());
    return done;
}
