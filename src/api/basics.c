/* The public functions that need no engine. */
#include "base/buffer.h"
#include "base/error.h"
#include "os/os.h"

const char *isolet_version(void)
{
    return ISOLET_VERSION;
}

const char *isolet_last_error(void)
{
    return error_last();
}

isolet_bytes isolet_text(const char *text)
{
    return bytes_from(text);
}

void isolet_buffer_free(isolet_buffer *buffer)
{
    if (buffer)
        buffer_release(buffer);
}

size_t isolet_cores(void)
{
    return os_cores();
}
