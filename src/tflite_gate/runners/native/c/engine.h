/* One model in one interpreter. Where a function returns false or NULL, `complaint` holds the runtime's words. */
#pragma once

#include "probe.h"
#include "wire.h"

typedef struct {
    Model *model;
    Interpreter *interpreter;
    Delegate *delegate;
    Signature *signature; /* of the call that was fed; NULL for the main graph */
    Probe probe;
    char complaint[2048];
} Engine;

typedef struct {
    long long ns, cycles, waited_ns;
} Cost;

/* Exits if the model is refused or the delegate fails. The engine must stay where it is until it is closed. */
void engine_open(Engine *engine, const Options *options, const char *path, bool emits_plan);
void engine_close(Engine *engine);

bool engine_feed(Engine *engine, const Call *call);
bool engine_invoke(Engine *engine, const char *trace_section, Cost *cost);
const Tensor *engine_output(Engine *engine, const Call *call, int32_t position);
