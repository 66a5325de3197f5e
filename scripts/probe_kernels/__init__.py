"""Measures what each kernel accepts, by running one-operator models on the real runtimes.

1. A recipe makes a sound model of one operator, for any choice of types and rank. Each runs in a child process, on the
   built-in kernels. A new operator needs a recipe.
2. Each combination of types that runs is varied: a higher rank, a computed axis, another output scale. The variations
   come from the checks in the runtimes' sources. Each is a witness of one condition, which is a function in
   targets/kernels that finds the same thing in a user's model.
3. A condition goes into the table only if the kernel fails every witness of it. The kernel miscomputes if a change
   that must alter the output did not, or one that must not alter it did.

The table of CMSIS-NN or ESP-NN holds only the operators that the library replaces. These and the older TFLite Micros
were measured on x86-64 with assertions, which the current wheel lacks. docs/kernels.md gives the results.
"""
