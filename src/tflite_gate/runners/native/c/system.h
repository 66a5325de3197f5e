/* What the runner asks of Linux and Android. */
#pragma once

#include "libc.h"

typedef enum { EXIT_CANNOT_RUN = 2, EXIT_MODEL_REFUSED = 3, EXIT_DELEGATE_FAILED = 4 } Failure;

/* Call before any thread starts, so that the cycle counter covers them all. */
void system_start(void);
void pin_to_cpus(uint64_t mask);

/* An event is a line of standard output for the gate: "@", a name, and values. */
__attribute__((format(printf, 1, 2))) void emit(const char *format, ...);
__attribute__((format(printf, 1, 2))) void emit_and_log(const char *format, ...);
__attribute__((format(printf, 2, 3))) _Noreturn void fail(Failure failure, const char *format, ...);

void *allocate(size_t size); /* exits on failure */

void trace_begin(const char *section);
void trace_end(void);

/* These only grow, and all but the first are -1 where the system does not say. */
long long now_ns(void);
long long cpu_cycles(void);
long long waited_for_cpu_ns(void);
long long peak_memory_bytes(void);
