/* Tools declared in JSON: commands from a --tools file, and the tools that an HTTP caller answers itself. */
#ifndef COMMON_TOOLSET_H
#define COMMON_TOOLSET_H

#include <isolet.h>
#include <yyjson.h>

enum { TOOLS_MAX = 1000 };

/* The commands of a --tools file. They are the first tools of any set that they are declared in. */
struct toolset {
    yyjson_doc *document;
    char *folder;     /* where the file is, and where its commands start */
    char ***commands; /* the argv of each tool */
    size_t count;
    isolet_tools *declared;
};

bool toolset_load(const char *path, struct toolset **out);

void toolset_free(struct toolset *set);

/* Declares the commands of `set`, which may be NULL, and then the array `callers` as tools that pause. */
bool toolset_extend(const struct toolset *set, yyjson_val *callers, isolet_tools **out);

#endif
