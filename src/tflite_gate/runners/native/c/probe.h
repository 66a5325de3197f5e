/* Two delegates that claim nothing. One goes before the real delegate and one after, to see what it did. */
#pragma once

#include "tflite.h"

/* The start of TfLiteContext, and TfLiteDelegate. Every release keeps these layouts. */
typedef struct {
    int size, nodes[];
} Plan;

typedef struct Context {
    size_t tensor_count;
    int (*get_plan)(struct Context *context, Plan **plan);
} Context;

struct Delegate {
    void *data;
    int (*prepare)(Context *context, Delegate *delegate);
    void *buffer_functions[3];
    int64_t flags;
    void *later[8];
};

enum { MOST_SUBGRAPHS = 4096 };

typedef struct {
    Delegate before, after;
    bool emits_plan;
    long long before_ns, after_ns; /* when the real delegate's turn began and ended; 0 if it never did */
    size_t subgraph_count;
    const Context *subgraphs[MOST_SUBGRAPHS];
} Probe;

/* With `emits_plan`, each node that is left to run becomes an event: "node SUBGRAPH INDEX". */
void probe_start(Probe *probe, bool emits_plan);
