/* The delegates: cpu (none), xnnpack, gpu and nnapi. */
#pragma once

#include "tflite.h"

/* Exits if the library lacks the delegate, so that no CPU run goes by its name. */
void delegate_find(const Options *options);

/* Returns what to destroy after the interpreter. That is NULL for cpu, and for NNAPI switched on as an option. */
Delegate *delegate_add(const Options *options, InterpreterOptions *interpreter_options);
void delegate_destroy(Delegate *delegate);
