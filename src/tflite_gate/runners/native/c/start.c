/* The entry point on Android arm64, where the NDK's start-up object is not at hand. */
#include "libc.h"

#ifdef WITHOUT_NDK

int main(int count, char **words);

__attribute__((used)) static void start_main(void *stack) {
    static void *no_initializers[8]; /* the dynamic linker has run them */
    __libc_init(stack, NULL, (void *)main, no_initializers);
}

__asm__(".text\n"
        ".globl _start\n"
        "_start:\n"
        "    mov x29, #0\n"
        "    mov x30, #0\n"
        "    mov x0, sp\n"
        "    b start_main\n");

#endif
