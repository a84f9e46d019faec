#include "server/assets.h"

#define EMBED(name, file)                                                                                    \
    __asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n" #name ":\n.incbin \"" ASSETS       \
            "/" file "\"\n.byte 0\n.popsection")

EMBED(asset_playground, "playground.html");
EMBED(asset_openapi, "openapi.json");
