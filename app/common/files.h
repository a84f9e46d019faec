/* Files on their way in (--file) and out (--out). */
#ifndef COMMON_FILES_H
#define COMMON_FILES_H

#include <event2/buffer.h>
#include <isolet.h>

enum { FILES_MAX = 10000 };

/* Set `room`, and zero the rest. */
struct file_list {
    uint64_t room; /* bytes that may still be added */
    isolet_file *items;
    size_t count;
};

/* Adds a file, or a folder's files, under its last name; "NAME=PATH" gives it another. After a problem,
 * errno is EFBIG if a limit was the cause. */
bool files_add(struct file_list *list, const char *argument);

/* Takes over `path`, and empties `content`. */
void files_append(struct file_list *list, char *path, struct evbuffer *content);

void files_clear(struct file_list *list);

/* Makes the folder if need be. Returns its descriptor, or -1 after a problem. */
int files_open_folder(const char *path);

/* Writes a guest's file below `folder`, following no link. */
bool files_write(int folder, const isolet_file *file);

#endif
