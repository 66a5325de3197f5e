#include "engine.h"

#include "delegates.h"
#include "system.h"

__attribute__((format(printf, 2, 0))) static void hear(void *data, const char *format, va_list values) {
    Engine *engine = data;
    size_t length = strlen(engine->complaint);
    if (length + 2 >= sizeof engine->complaint) return;
    if (length) engine->complaint[length++] = ' ';
    vsnprintf(engine->complaint + length, sizeof engine->complaint - length, format, values);
}

__attribute__((format(printf, 2, 3))) static bool complain(Engine *engine, const char *format, ...) {
    va_list values;
    va_start(values, format);
    hear(engine, format, values);
    va_end(values);
    return false;
}

static void create_interpreter(Engine *engine, const Options *options) {
    InterpreterOptions *settings = tflite.InterpreterOptionsCreate();
    tflite.InterpreterOptionsSetNumThreads(settings, (int32_t)options->threads);
    tflite.InterpreterOptionsSetErrorReporter(settings, hear, engine);
    tflite.InterpreterOptionsAddDelegate(settings, &engine->probe.before);
    engine->delegate = delegate_add(options, settings);
    tflite.InterpreterOptionsAddDelegate(settings, &engine->probe.after);
    engine->interpreter = tflite.InterpreterCreate(engine->model, settings);
    tflite.InterpreterOptionsDelete(settings);
    if (!engine->interpreter)
        fail(engine->probe.before_ns ? EXIT_DELEGATE_FAILED : EXIT_MODEL_REFUSED, "%s", engine->complaint);
}

void engine_open(Engine *engine, const Options *options, const char *path, bool emits_plan) {
    engine->signature = NULL;
    engine->complaint[0] = '\0';
    probe_start(&engine->probe, emits_plan);

    trace_begin("load");
    long long start = now_ns();
    engine->model = tflite.ModelCreateFromFile(path);
    if (!engine->model) fail(EXIT_MODEL_REFUSED, "the file does not load");
    long long mapped = now_ns();
    create_interpreter(engine, options);
    engine->probe.emits_plan = false;
    if (options->fixed_shapes && tflite.InterpreterAllocateTensors(engine->interpreter) != 0)
        fail(EXIT_MODEL_REFUSED, "%s", engine->complaint);
    long long total = now_ns() - start;
    trace_end();

    /* NNAPI as an option is applied before either probe, so it cannot be told from building the interpreter. */
    bool is_option = !engine->delegate && strcmp(options->delegate, "nnapi") == 0;
    long long preparing = engine->probe.after_ns - (is_option ? mapped : engine->probe.before_ns);
    emit_and_log("loaded %lld %lld", total - preparing, preparing);
}

static void leave_signature(Engine *engine) {
    if (engine->signature) tflite.SignatureRunnerDelete(engine->signature);
    engine->signature = NULL;
}

void engine_close(Engine *engine) {
    leave_signature(engine);
    tflite.InterpreterDelete(engine->interpreter);
    delegate_destroy(engine->delegate);
    tflite.ModelDelete(engine->model);
    engine->interpreter = NULL;
}

static bool enter_signature(Engine *engine, const char *key) {
    leave_signature(engine);
    if (!*key) return true;
    if (!tflite.InterpreterGetSignatureRunner) tflite_need("TfLiteInterpreterGetSignatureRunner", "signatures");
    engine->signature = tflite.InterpreterGetSignatureRunner(engine->interpreter, key);
    return engine->signature || complain(engine, "There is no signature '%s'.", key);
}

static Tensor *input_tensor(Engine *engine, const Call *call, int32_t position) {
    return engine->signature ? tflite.SignatureRunnerGetInputTensor(engine->signature, call->inputs[position].name)
                             : tflite.InterpreterGetInputTensor(engine->interpreter, position);
}

static bool has_shape(const Tensor *tensor, const Value *value) {
    if (tflite.TensorNumDims(tensor) != value->rank) return false;
    for (int32_t axis = 0; axis < value->rank; axis++)
        if (tflite.TensorDim(tensor, axis) != value->shape[axis]) return false;
    return true;
}

static bool resize_input(Engine *engine, const Call *call, int32_t position) {
    const Value *value = &call->inputs[position];
    const Tensor *tensor = input_tensor(engine, call, position);
    if (!tensor) return complain(engine, "There is no input '%s'.", value->name);
    if (has_shape(tensor, value)) return true;
    if (engine->signature)
        return tflite.SignatureRunnerResizeInputTensor(engine->signature, value->name, value->shape, value->rank) == 0;
    return tflite.InterpreterResizeInputTensor(engine->interpreter, position, value->shape, value->rank) == 0;
}

static bool fill_input(Engine *engine, const Call *call, int32_t position) {
    const Value *value = &call->inputs[position];
    Tensor *tensor = input_tensor(engine, call, position);
    if (tflite.TensorType(tensor) == STRING_TYPE) {
        if (!tflite.TensorRealloc) tflite_need("TfLiteTensorRealloc", "string inputs");
        tflite.TensorRealloc(value->size, tensor);
    }
    /* An input that no operator reads may have no memory. */
    if (value->size == 0 || !tflite.TensorData(tensor)) return true;
    return tflite.TensorCopyFromBuffer(tensor, value->data, value->size) == 0 ||
           complain(engine, "Input '%s' takes %zu bytes, not %zu.", value->name, tflite.TensorByteSize(tensor),
                    value->size);
}

bool engine_feed(Engine *engine, const Call *call) {
    engine->complaint[0] = '\0';
    if (!enter_signature(engine, call->signature)) return false;
    for (int32_t n = 0; n < call->input_count; n++)
        if (!resize_input(engine, call, n)) return false;
    /* This does nothing if the tensors are allocated and no shape has changed. */
    if (engine->signature ? tflite.SignatureRunnerAllocateTensors(engine->signature)
                          : tflite.InterpreterAllocateTensors(engine->interpreter))
        return false;
    for (int32_t n = 0; n < call->input_count; n++)
        if (!fill_input(engine, call, n)) return false;
    return true;
}

static long long growth(long long before, long long after) {
    return before < 0 || after < 0 ? -1 : after - before;
}

bool engine_invoke(Engine *engine, const char *trace_section, Cost *cost) {
    long long waited = waited_for_cpu_ns();
    trace_begin(trace_section);
    long long cycles = cpu_cycles(), start = now_ns();
    int status = engine->signature ? tflite.SignatureRunnerInvoke(engine->signature)
                                   : tflite.InterpreterInvoke(engine->interpreter);
    cost->ns = now_ns() - start;
    cost->cycles = growth(cycles, cpu_cycles());
    trace_end();
    cost->waited_ns = growth(waited, waited_for_cpu_ns());
    return status == 0;
}

const Tensor *engine_output(Engine *engine, const Call *call, int32_t position) {
    const char *name = call->outputs[position].name;
    const Tensor *tensor = engine->signature ? tflite.SignatureRunnerGetOutputTensor(engine->signature, name)
                                             : tflite.InterpreterGetOutputTensor(engine->interpreter, position);
    if (tensor && (tflite.TensorData(tensor) || tflite.TensorByteSize(tensor) == 0)) return tensor;
    complain(engine, "Output '%s' has no values.", name);
    return NULL;
}
