/* fuzz_NAME FOLDER: gives each file in the folder to the target, in libFuzzer's place. */
#include "target.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments)
{
    glob_t files;
    assert_ok(setenv("CMOCKA_TEST_ABORT", "1", true));
    assert_int_equal(count, 2);
    assert_ok(glob(path_in(arguments[1], "*"), 0, NULL, &files));
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&count, &arguments);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct buffer input = BUFFER(SIZE_MAX);
        (void)fprintf(stderr, "%s\n", files.gl_pathv[i]);
        file_read(files.gl_pathv[i], &input);
        /* With no room to spare, so that reading past the end is seen. */
        uint8_t *exact = memcpy(malloc(input.size), buffer_bytes(&input).data, input.size);
        LLVMFuzzerTestOneInput(exact, input.size);
        free(exact);
        buffer_clear(&input);
    }
    globfree(&files);
    return 0;
}
