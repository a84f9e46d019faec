/* `isolet image`: reads packages, data and a set-up from this machine, and has the library make an image. */
#include "cli/cli.h"
#include "cli/fetch.h"
#include "cli/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Compiling a large package takes longer than a run may. */
enum { DEFAULT_SECONDS = 600 };

struct image_command {
    struct settings settings;
    struct words output, packages, requirements, data;
    const char *setup;
};

#define AT(member) offsetof(struct image_command, member)

static const struct option own_options[] = {
    {"--base", "NAME", option_text, AT(settings.engine_options.image),
     "The image to add to: an installed one, or a path (default)"},
    {"--pip", "REQUIREMENT", option_repeated, AT(requirements),
     "A pure-Python package for pip to fetch, with what it needs"},
    {"--package", "PATH", option_repeated, AT(packages),
     "A pure-Python wheel, a module, a package's folder, or a folder of those"},
    {"--data", "PATH", option_repeated, AT(data), "A file or folder for /data; NAME=PATH renames it"},
    {"--setup", "FILE", option_text, AT(setup), "Python whose imports and globals every run starts with"},
    {"--cpu", "SECONDS", option_seconds, AT(settings.limits.cpu),
     "For the packages, and for the set-up (600)"},
    {"--memory", "MIB", option_mebibytes, AT(settings.limits.memory), "Likewise (%g)"},
    {"--max-files", "MIB", option_mebibytes, AT(settings.limits.files), "The packages, and the data (%g)"},
    {0},
};

static bool holds(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX && access(path, F_OK) == 0;
}

/* A folder that is not itself a package gives its contents, as one on sys.path would. */
static bool add_package(struct file_list *list, const char *path)
{
    char contents[PATH_MAX];
    if (!holds(path, ".") || holds(path, "__init__.py"))
        return files_add(list, path);
    (void)snprintf(contents, sizeof contents, "%s/.", path);
    return files_add(list, contents);
}

static void show_output(void *context UNUSED, isolet_stream stream, isolet_bytes text)
{
    terminal_write_guest(stream, text);
    terminal_flush_guest();
}

static int make(struct image_command *self, struct file_list *packages, const struct file_list *data,
                isolet_bytes setup)
{
    int code = settings_open(&self->settings);
    if (code == EXIT_DONE && self->requirements.count)
        code = fetch_packages(self->settings.engine, &self->requirements, packages);
    if (code != EXIT_DONE)
        return code;
    const isolet_image_options options = {.size = sizeof options,
                                          .packages = packages->items,
                                          .package_count = packages->count,
                                          .data = data->items,
                                          .data_count = data->count,
                                          .setup = setup,
                                          .limits = &self->settings.limits,
                                          .output = show_output};
    const char *path = self->output.items[0];
    isolet_status status = isolet_image_make(self->settings.engine, &options, path);
    if (status == ISOLET_OK)
        complain("made the image; use it with --image %s%s", strchr(path, '/') ? "" : "./", path);
    else
        code = exit_for_status(status, NULL);
    return code;
}

static int read_and_make(struct image_command *self)
{
    const isolet_limits *limits = &self->settings.limits;
    struct file_list packages = {.room = limits->files};
    struct file_list data = {.room = limits->files};
    struct evbuffer *setup = evbuffer_new();
    bool read = self->output.count == 1 || problem("name one file to write; see 'isolet image --help'");
    for (size_t i = 0; read && i < self->packages.count; i++)
        read = add_package(&packages, self->packages.items[i]);
    read = read && files_add_all(&data, &self->data);
    if (read && self->setup)
        read = read_file(self->setup, limits->message, setup);
    int code = read ? make(self, &packages, &data, bytes_of(setup)) : exit_for_problem();
    settings_close(&self->settings);
    evbuffer_free(setup);
    files_clear(&data);
    files_clear(&packages);
    return code;
}

int command_image(char **args)
{
    struct image_command self = {.settings = SETTINGS_INIT};
    self.settings.limits.cpu = DEFAULT_SECONDS;
    const struct option_group groups[] = {{"Options", own_options, &self}, {0}};
    const struct usage usage = {
        .command = "image",
        .synopsis =
            "FILE [OPTION]...\n\nWrites an image that adds packages, data and a set-up to another. The "
            "set-up runs once, in the sandbox.",
        .epilogue =
            "Try: echo 'import sympy' >setup.py && isolet image sympy.image --pip sympy --setup setup.py",
        .groups = groups,
        .operands = &self.output,
    };
    int code = options_parse(&usage, args);
    self.settings.limits.wall = 2 * self.settings.limits.cpu + DEFAULT_SECONDS;
    if (code == OPTIONS_GO_ON)
        code = read_and_make(&self);
    free((void *)self.output.items);
    free((void *)self.packages.items);
    free((void *)self.requirements.items);
    free((void *)self.data.items);
    return code;
}
