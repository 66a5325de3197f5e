#include "system.h"

enum { LOG_INFO = 4, LOG_ERROR = 6, LONGEST_LINE = 4096 };
static const char LOG_TAG[] = "TFLITE_TEST";

static int (*write_log)(int priority, const char *tag, const char *text);
static void (*begin_section)(const char *name);
static void (*end_section)(void);
static int cycle_counter = -1;

static void *find_in(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_NOW);
    return handle ? dlsym(handle, name) : NULL;
}

static int open_cycle_counter(void) {
    enum { INHERIT = 1 << 1, EXCLUDE_KERNEL = 1 << 5, EXCLUDE_HYPERVISOR = 1 << 6 };
    /* The first version of perf_event_attr. Type 0 with config 0 is the hardware's cycle count. */
    struct {
        uint32_t type, size;
        uint64_t config, sample_period, sample_type, read_format, flags, unused[2];
    } event = {.size = sizeof event, .flags = INHERIT | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR};
    return (int)syscall(SYS_perf_event_open, &event, 0L, -1L, -1L, 0L);
}

void system_start(void) {
    write_log = find_in("liblog.so", "__android_log_write");
    begin_section = find_in("libandroid.so", "ATrace_beginSection");
    end_section = find_in("libandroid.so", "ATrace_endSection");
    cycle_counter = open_cycle_counter();
}

void pin_to_cpus(uint64_t mask) {
    if (syscall(SYS_sched_setaffinity, 0L, sizeof mask, &mask) != 0)
        fail(EXIT_CANNOT_RUN, "none of the CPUs in `cpus` can be used");
}

static void write_event(const char *start, int log_priority, const char *format, va_list values) {
    char line[LONGEST_LINE];
    size_t length = strlen(start);
    memcpy(line, start, length);
    vsnprintf(line + length, sizeof line - length, format, values);
    for (char *end; (end = strchr(line, '\n'));) *end = ' ';
    puts(line);
    fflush(NULL); /* the next thing to happen may be a crash */
    if (log_priority && write_log) write_log(log_priority, LOG_TAG, line + 1);
}

void emit(const char *format, ...) {
    va_list values;
    va_start(values, format);
    write_event("@", 0, format, values);
    va_end(values);
}

void emit_and_log(const char *format, ...) {
    va_list values;
    va_start(values, format);
    write_event("@", LOG_INFO, format, values);
    va_end(values);
}

void fail(Failure failure, const char *format, ...) {
    va_list values;
    va_start(values, format);
    write_event("@error ", LOG_ERROR, format, values);
    va_end(values);
    exit((int)failure);
}

void *allocate(size_t size) {
    void *memory = malloc(size ? size : 1);
    if (!memory) fail(EXIT_CANNOT_RUN, "the runner is out of memory");
    return memory;
}

void trace_begin(const char *section) {
    if (begin_section && end_section) begin_section(section);
}

void trace_end(void) {
    if (begin_section && end_section) end_section();
}

long long now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

long long cpu_cycles(void) {
    long long cycles;
    return cycle_counter >= 0 && read(cycle_counter, &cycles, sizeof cycles) == sizeof cycles ? cycles : -1;
}

static long long number_after(const char *label, const char *path) {
    char text[LONGEST_LINE];
    FILE *file = fopen(path, "r");
    if (!file) return -1;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    const char *found = strstr(text, label);
    return found ? strtoll(found + strlen(label), NULL, 10) : -1;
}

long long waited_for_cpu_ns(void) {
    return number_after(" ", "/proc/self/schedstat");
}

long long peak_memory_bytes(void) {
    long long kibibytes = number_after("VmHWM:", "/proc/self/status");
    return kibibytes < 0 ? -1 : kibibytes * 1024;
}
