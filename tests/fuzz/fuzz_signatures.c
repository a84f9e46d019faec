/* A tool's signature, and the check of a call against it. The input is three lines: the signature, and the
 * JSON of the positional and of the keyword arguments. Nothing may crash, and a refusal must name the tool.
 */
#include "session/calls/signature.h"
#include "target.h"

#include <stdlib.h>

FUZZ_TARGET
{
    char *text = strndup(input.data ?: "", input.size);
    char *rest = text;
    struct signature *signature = NULL;
    if (signature_new(strsep(&rest, "\n"), &signature) == ISOLET_OK) {
        isolet_call call = {.name = "tool"};
        call.args = bytes_from(strsep(&rest, "\n") ?: "[]");
        call.kwargs = bytes_from(rest ?: "{}");
        if (signature_check(signature, &call) != ISOLET_OK)
            assert_memory_equal(error_last(), "tool(): ", 8);
        signature_free(signature);
    }
    free(text);
}
