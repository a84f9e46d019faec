/* Keeps each thread's latest error message, as one line of whole characters. */
#include "base/error.h"

#include "base/utf8.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_MAX = 2048 };
static _Thread_local char message[MESSAGE_MAX];

void error_set(const char *format, ...)
{
    char text[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t size = utf8_whole_prefix((isolet_bytes){text, strlen(text)});
    for (size_t i = 0; i < size; i++)
        message[i] = (char)((unsigned char)text[i] < ' ' || text[i] == 0x7f ? ' ' : text[i]);
    message[size] = '\0';
}

const char *error_last(void)
{
    return message;
}
