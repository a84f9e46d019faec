#include "checks.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

void assert_text(struct buffer *text, const char *expected)
{
    buffer_put(text, "", 1);
    assert_string_equal(text->data, expected);
    buffer_clear(text);
}

bool bytes_hold(isolet_bytes bytes, const char *part)
{
    return !*part || (bytes.size && memmem(bytes.data, bytes.size, part, strlen(part)));
}

char *path_in(const char *folder, const char *name)
{
    static char path[PATH_MAX];
    assert_in_range(snprintf(path, sizeof path, "%s/%s", folder, name), 1, sizeof path - 1);
    return path;
}

void file_read(const char *path, struct buffer *out)
{
    char block[4096];
    FILE *file = fopen(path, "rb");
    if (!file)
        fail_msg("cannot read %s", path);
    while (!feof(file) && !ferror(file))
        buffer_put(out, block, fread(block, 1, sizeof block, file));
    assert_false(ferror(file) || fclose(file) || out->status);
}

void file_write(const char *path, isolet_bytes bytes)
{
    FILE *file = fopen(path, "wb");
    assert_true(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size && fclose(file) == 0);
}

uint32_t random_below(uint64_t *state, uint32_t bound)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(((*state >> 32) * bound) >> 32);
}

char *scratch_new(void)
{
    const char *parent = getenv("TMPDIR");
    char *path = NULL;
    assert_true(asprintf(&path, "%s/isolet-test-XXXXXX", parent ? parent : "/tmp") > 0);
    assert_non_null(mkdtemp(path));
    return path;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void scratch_free(char *path)
{
    assert_ok(nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS));
    free(path);
}
