#include "script.h"

#include <stdlib.h>

/* Passes over the bytes before the next of `ends`, and lends them. */
static isolet_bytes take_until(struct script *script, isolet_bytes ends)
{
    size_t start = script->at;
    while (script->at < script->text.size && !memchr(ends.data, script->text.data[script->at], ends.size))
        script->at++;
    return (isolet_bytes){script->text.data + start, script->at - start};
}

static void take_word(struct script *script, char *word, size_t room)
{
    isolet_bytes found = take_until(script, LITERAL(" \n`"));
    *(char *)mempcpy(word, found.data, found.size < room ? found.size : room - 1) = '\0';
}

static void add(struct command *command, size_t *count, uint64_t number)
{
    if (*count < COMMAND_NUMBERS)
        command->numbers[(*count)++] = number;
}

bool script_next(struct script *script, struct command *command)
{
    if (script->at >= script->text.size)
        return false;
    *command = (struct command){.text = LITERAL("")};
    take_word(script, command->name, sizeof command->name);
    for (size_t count = 0; script->at < script->text.size;) {
        char first = script->text.data[script->at];
        if (first == '\n')
            break;
        if (first == '`') {
            add(command, &count, script->address + ++script->at);
            command->text = take_until(script, LITERAL("`"));
            add(command, &count, command->text.size);
        } else if (first != ' ') {
            char word[24];
            take_word(script, word, sizeof word);
            add(command, &count, strtoull(word, NULL, 0));
            continue;
        }
        script->at++;
    }
    script->at++;
    return true;
}
