#include "tflite.h"

#include "system.h"

struct TfLite tflite;
static void *handles[MOST_PATHS];

void *tflite_find(const char *name) {
    for (size_t n = 0; n < LENGTH(handles) && handles[n]; n++) {
        void *function = dlsym(handles[n], name);
        if (function) return function;
    }
    return NULL;
}

void *tflite_need(const char *name, const char *purpose) {
    void *function = tflite_find(name);
    if (!function) fail(EXIT_CANNOT_RUN, "the runtime library lacks %s (%s)", purpose, name);
    return function;
}

void tflite_load(const Paths *libraries) {
    for (size_t n = 0; n < libraries->count; n++) {
        handles[n] = dlopen(libraries->paths[n], RTLD_NOW | RTLD_GLOBAL);
        if (!handles[n]) fail(EXIT_CANNOT_RUN, "the runtime library does not load: %s", dlerror());
    }
#define NEED(result, name, ...) tflite.name = tflite_need("TfLite" #name, "the TFLite C API");
#define FIND(result, name, ...) tflite.name = tflite_find("TfLite" #name);
    REQUIRED_FUNCTIONS(NEED)
    OPTIONAL_FUNCTIONS(FIND)
}
