#include "wire.h"

#include "system.h"

static void expect(bool is_sound) {
    if (!is_sound) fail(EXIT_CANNOT_RUN, "the file of calls is damaged");
}

Reader reader_open(const char *path) {
    FILE *file = fopen(path, "rb");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    if (size < 0 || fseek(file, 0, SEEK_SET) != 0) fail(EXIT_CANNOT_RUN, "cannot read %s", path);
    Reader reader = {.content = allocate((size_t)size), .size = (size_t)size};
    expect(fread(reader.content, 1, reader.size, file) == reader.size);
    fclose(file);
    return reader;
}

static const char *take(Reader *reader, size_t size) {
    expect(size <= reader->size - reader->position);
    reader->position += size;
    return reader->content + reader->position - size;
}

static int32_t read_number(Reader *reader) {
    int32_t number;
    memcpy(&number, take(reader, sizeof number), sizeof number);
    expect(number >= 0);
    return number;
}

static const char *read_text(Reader *reader) {
    size_t size = (size_t)read_number(reader);
    const char *text = take(reader, size);
    expect(size > 0 && text[size - 1] == '\0');
    return text;
}

static int32_t read_ports(Reader *reader, Value **ports, bool have_values) {
    int32_t count = read_number(reader);
    expect((size_t)count <= (reader->size - reader->position) / sizeof count);
    free(*ports);
    *ports = allocate((size_t)count * sizeof **ports);
    for (Value *port = *ports; port < *ports + count; port++) {
        port->name = read_text(reader);
        if (!have_values) continue;
        port->rank = read_number(reader);
        expect(port->rank <= HIGHEST_RANK);
        for (int32_t axis = 0; axis < port->rank; axis++) port->shape[axis] = read_number(reader);
        port->size = (size_t)read_number(reader);
        port->data = take(reader, port->size);
    }
    return count;
}

const Call *read_call(Reader *reader) {
    if (reader->position == reader->size) return NULL;
    Call *call = &reader->call;
    call->continues = read_number(reader) != 0;
    call->signature = read_text(reader);
    call->input_count = read_ports(reader, &call->inputs, true);
    call->output_count = read_ports(reader, &call->outputs, false);
    return call;
}

void reader_close(Reader *reader) {
    free(reader->call.inputs);
    free(reader->call.outputs);
    free(reader->content);
}

static void expect_written(bool is_written) {
    if (!is_written) fail(EXIT_CANNOT_RUN, "cannot write the outputs; is the storage full?");
}

FILE *writer_open(const char *path) {
    FILE *file = fopen(path, "wb");
    expect_written(file != NULL);
    return file;
}

void write_number(FILE *file, int32_t number) {
    expect_written(fwrite(&number, sizeof number, 1, file) == 1);
}

void write_blob(FILE *file, const void *data, size_t size) {
    if (size > INT32_MAX) fail(EXIT_CANNOT_RUN, "an output is larger than 2 GiB");
    write_number(file, (int32_t)size);
    expect_written((size == 0 || fwrite(data, size, 1, file) == 1) && fflush(file) == 0);
}

void writer_close(FILE *file) {
    expect_written(fclose(file) == 0);
}
