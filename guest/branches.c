/* Puts the profile of branches into the module, for src/memory/branches.h. */
__asm__(".section .custom_section.branches,\"\",@\n"
        ".incbin \"guest/profile/branches.txt\"\n");
