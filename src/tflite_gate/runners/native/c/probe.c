#include "probe.h"

#include "system.h"

static size_t position_of(const Probe *probe, const Context *subgraph) {
    size_t position = 0;
    while (position < probe->subgraph_count && probe->subgraphs[position] != subgraph) position++;
    return position;
}

/* A context does not know its index, and a delegate may hide subgraphs from those after it. So number them first. */
static int see_before(Context *subgraph, Delegate *delegate) {
    Probe *probe = delegate->data;
    if (position_of(probe, subgraph) == probe->subgraph_count) {
        if (probe->subgraph_count == MOST_SUBGRAPHS) fail(EXIT_CANNOT_RUN, "the model has too many subgraphs");
        probe->subgraphs[probe->subgraph_count++] = subgraph;
    }
    probe->before_ns = now_ns();
    return 0;
}

static int see_after(Context *subgraph, Delegate *delegate) {
    Probe *probe = delegate->data;
    if (!probe->after_ns) probe->after_ns = now_ns();
    Plan *plan;
    int status = subgraph->get_plan(subgraph, &plan);
    for (int n = 0; status == 0 && probe->emits_plan && n < plan->size; n++)
        emit("node %zu %d", position_of(probe, subgraph), plan->nodes[n]);
    return status;
}

void probe_start(Probe *probe, bool emits_plan) {
    enum { ALLOWS_DYNAMIC_TENSORS = 1 };
    probe->before = (Delegate){.data = probe, .prepare = see_before, .flags = ALLOWS_DYNAMIC_TENSORS};
    probe->after = (Delegate){.data = probe, .prepare = see_after, .flags = ALLOWS_DYNAMIC_TENSORS};
    probe->emits_plan = emits_plan;
    probe->before_ns = probe->after_ns = 0;
    probe->subgraph_count = 0;
}
