/* Puts the profile of branches into the module, for the rewriter in src/wasm. */
__asm__(".section .custom_section.branches,\"\",@\n"
        ".incbin \"guest/profile/branches.txt\"\n");
