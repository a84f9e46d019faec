#include "program/yuyan.h"

#include "base/error.h"

void yuyan_init(struct yuyan *yuyan)
{
    yuyan->args = yuyan->error = yuyan->replies = yuyan->name.storage = BUFFER(SIZE_MAX);
    yuyan->scratch = BUFFER(YUYAN_BYTES_MAX);
    for (size_t i = 0; i < YUYAN_ARGUMENTS_MAX; i++)
        yuyan->arguments[i].storage = BUFFER(SIZE_MAX);
    table_init(&yuyan->files);
}

void yuyan_clear(struct yuyan *yuyan)
{
    struct buffer *buffers[] = {&yuyan->args, &yuyan->error, &yuyan->replies, &yuyan->name.storage,
                                &yuyan->scratch};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_clear(buffers[i]);
    for (size_t i = 0; i < YUYAN_ARGUMENTS_MAX; i++)
        buffer_clear(&yuyan->arguments[i].storage);
    table_clear(&yuyan->files);
}

void yuyan_fail(struct yuyan *yuyan, const char *message, isolet_bytes detail)
{
    if (yuyan->execution.isolate.aborted)
        return;
    buffer_put_bytes(&yuyan->error, bytes_from(message));
    buffer_put_bytes(&yuyan->error, detail);
    isolate_abort(&yuyan->execution.isolate);
}

bool yuyan_check(struct yuyan *yuyan, const struct buffer *buffer)
{
    if (buffer->status == ISOLET_E_NOMEM)
        yuyan->status = fail_nomem();
    if (buffer->status)
        yuyan_fail(yuyan, YUYAN_TOO_LARGE, LITERAL(""));
    return !buffer->status;
}

bool yuyan_admit_output(struct yuyan *yuyan, size_t size)
{
    struct output *output = &yuyan->execution.run.output;
    if (size > output->room)
        yuyan_fail(yuyan, "输出超过 64 KB", LITERAL(""));
    if (yuyan->execution.isolate.aborted)
        return false;
    output->room -= size;
    return true;
}

static void add_reply(struct yuyan *yuyan, struct reply reply)
{
    buffer_put(&yuyan->replies, &reply, sizeof reply);
}

void reply_integer(struct yuyan *yuyan, int64_t integer)
{
    add_reply(yuyan, (struct reply){.kind = VALUE_INTEGER, .integer = integer});
}

void reply_float(struct yuyan *yuyan, double real)
{
    add_reply(yuyan, (struct reply){.kind = VALUE_FLOAT, .real = real});
}

void reply_bytes(struct yuyan *yuyan, isolet_bytes bytes)
{
    add_reply(yuyan, (struct reply){.kind = VALUE_BYTES, .size = bytes.size, .data = bytes.data});
}

void reply_scratch(struct yuyan *yuyan)
{
    reply_bytes(yuyan, buffer_bytes(&yuyan->scratch));
}

void reply_tuple(struct yuyan *yuyan, size_t size)
{
    add_reply(yuyan, (struct reply){.kind = VALUE_TUPLE, .size = size});
}
